"""Score one file into another."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from deadpan.classifier import Classifier
from deadpan.files.records import BadRow, Columns, Fields
from deadpan.files.rows import Row, Rows
from deadpan.files.source import Source
from deadpan.files.writing import Format, write
from deadpan.schema import Conversation, Result

_SOMETIMES = dict.fromkeys(["skipped", "kind", "kind_probability"])
_ALWAYS = [name for name, about in Result.model_fields.items() if about.is_required()]


@dataclass(frozen=True)
class Job:
    columns: Columns = field(default_factory=Columns)
    options: Fields = field(default_factory=dict)  # request fields that apply to every row
    form: Format = "jsonl"
    progress: bool = True


@dataclass
class Counts:
    scored: int = 0
    skipped: int = 0
    bad: int = 0

    def __str__(self) -> str:
        return f"{self.scored} scored, {self.skipped} skipped, {self.bad} bad"


def score_file(
    classifier: Classifier, path: Path, output: Path, job: Job, report: Callable[[str], None]
) -> Counts:
    """A bad row is reported and left out. The others are written in order."""
    source, counts = Source(path, job.columns), Counts()
    rows, waiting = Rows(source), deque[Row]()

    def conversations() -> Iterator[Conversation]:
        for row in rows:
            if isinstance(row, BadRow):
                counts.bad += 1
                report(f"{row.place}: {row.cause}")
            else:
                waiting.append(row)
                yield row.conversation.model_copy(update=job.options)

    def results() -> Iterator[tuple[Fields, Fields]]:
        tasks = classifier.score(conversations(), classifier.planner() if rows.threaded else None)
        with tqdm(tasks, unit=" rows", leave=False, disable=None if job.progress else True) as bar:
            for task in bar:
                bar.total = source.expected_records()
                result = task.result()
                counts.skipped += bool(result.skipped)
                counts.scored += not result.skipped
                yield waiting.popleft().original, _columns(result, job.form)

    write(results(), output, job.form)
    return counts


def _columns(result: Result, form: Format) -> Fields:
    given = result.model_dump(exclude={"id"})
    # A table has the same columns whatever its rows turn out to be.
    return dict.fromkeys(_ALWAYS) | _SOMETIMES | given if form == "csv" else given
