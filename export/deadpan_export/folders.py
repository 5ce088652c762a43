"""Write a bundle's folder all at once, so that a failure leaves the old one whole."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from deadpan.bundle import FILES, MANIFEST, Manifest
from deadpan.errors import SetupError


def check_replaceable(out: Path) -> None:
    """Only a bundle or an empty folder is ever replaced."""
    if not out.exists():
        return
    if not out.is_dir():
        raise SetupError(f"{out} is a file; --out takes a folder")
    names = {entry.name for entry in out.iterdir()}
    foreign = sorted(names - {MANIFEST, *chain(*FILES.values())} if MANIFEST in names else names)
    if foreign:
        raise SetupError(
            f"{out} holds {foreign[0]}, which replacing the folder would lose: "
            "give --out a new folder, an empty one or a bundle"
        )


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `out` if the block succeeds."""
    out = out.resolve()
    check_replaceable(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{out.name}-", dir=out.parent))
    new, old = scratch / "new", scratch / "old"
    try:
        new.mkdir()
        yield new
        check_replaceable(out)  # the block may have run for minutes
        if out.exists():
            out.rename(old)
        new.rename(out)
    finally:
        if old.exists() and not out.exists():
            old.rename(out)
        shutil.rmtree(scratch)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    (folder / MANIFEST).write_text(manifest.as_json(), "utf-8")
