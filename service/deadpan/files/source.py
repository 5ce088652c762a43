"""Open a file or standard input, and choose its reader."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice, tee
from pathlib import Path
from typing import BinaryIO

from xopen import xopen

from deadpan.errors import InputError, first_line
from deadpan.files.documents import document_records, is_whole, line_records
from deadpan.files.records import BadRow, Columns, Record
from deadpan.files.tables import table_records

STANDARD = Path("-")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_PARQUET_ROWS = 1024


class Source:
    def __init__(self, path: Path, columns: Columns) -> None:
        self.path, self.columns = path, columns
        self.name = "standard input" if path == STANDARD else str(path)
        self.records_read = 0
        self._share_read = 0.0

    def expected_records(self) -> int | None:
        """An estimate from how far the reading has got, if the size is known."""
        return round(self.records_read / self._share_read) if self._share_read else None

    def records(self) -> Iterator[Record | BadRow]:
        """A fault in one row is yielded. One that spoils the whole file is raised."""
        try:
            opened = (
                nullcontext(sys.stdin.buffer) if self.path == STANDARD else self.path.open("rb")
            )
            with opened as raw:
                for record in self._read(raw):
                    self.records_read += 1
                    yield record
        except InputError as error:
            joint = ", " if str(error).startswith("line") else ": "
            raise InputError(f"{self.name}{joint}{error}") from None
        except ModuleNotFoundError:
            raise
        except Exception as error:  # each decompressor has errors of its own
            cause = getattr(error, "strerror", None) or first_line(error)
            raise InputError(f"Cannot read {self.name}: {cause}") from None

    def _read(self, raw: BinaryIO) -> Iterator[Record | BadRow]:
        suffix = without_compression(self.path).suffix.lower()
        if suffix == ".parquet":
            return self._parquet_records(raw)
        if suffix in (".xlsx", ".xls", ".ods", ".zip"):
            raise InputError(f"{suffix} files are not read; save it as CSV in UTF-8")
        lines, ahead = tee(self._lines(raw))
        opening = list(islice((line for line in ahead if line.strip()), 3))
        if not opening:
            return iter(())
        if suffix in (".jsonl", ".ndjson") and opening[0].strip() not in ("[", "{"):
            return line_records(lines)
        if suffix in (".csv", ".tsv") or not opening[0].lstrip().startswith(("{", "[")):
            return table_records(lines, self.columns)
        one_a_line = len(opening) > 1 and is_whole(opening[0])
        return line_records(lines) if one_a_line else document_records(lines)

    def _lines(self, raw: BinaryIO) -> Iterator[str]:
        size = self.path.stat().st_size if self.path != STANDARD and raw.seekable() else 0
        text = {"encoding": "utf-8-sig", "errors": "surrogateescape", "newline": ""}
        with xopen(raw, "rt", threads=0, **text) as file:  # type: ignore[call-overload]
            for line in file:
                self._share_read = raw.tell() / size if size else 0
                yield line

    def _parquet_records(self, raw: BinaryIO) -> Iterator[Record]:
        from pyarrow.parquet import ParquetFile

        file = ParquetFile(raw)
        rows = (row for part in file.iter_batches(_PARQUET_ROWS) for row in part.to_pylist())
        for number, row in enumerate(rows, 1):
            self._share_read = number / file.metadata.num_rows
            yield Record(f"row {number}", row)


def without_compression(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path
