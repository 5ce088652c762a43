"""Score many files on Ray Data. Each actor holds one classifier and takes a file at a time."""

import os
import site
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from deadpan.classifier import Classifier
from deadpan.errors import DeadpanError, InputError, SetupError, first_line
from deadpan.files.scoring import Counts, Job, score_file
from deadpan.files.source import without_compression
from deadpan.runtime import usable_cores
from deadpan.settings import ModelSettings

LOCAL = "local"
_PROBLEMS_SHOWN = 1000  # for each file


class _Scorer:
    def __init__(self, settings: ModelSettings, job: Job) -> None:
        self._classifier, self._job = Classifier.from_settings(settings), job

    def __call__(self, file: dict[str, Any]) -> dict[str, Any]:
        problems: list[str] = []

        def report(problem: str) -> None:
            if len(problems) < _PROBLEMS_SHOWN:
                problems.append(problem)

        path, output = Path(file["input"]), Path(file["output"])
        try:
            counts = score_file(self._classifier, path, output, self._job, report)
        except (DeadpanError, OSError) as error:  # one spoilt file must not stop the archive
            counts, problems = Counts(bad=1), [*problems, f"{error}; nothing was written for it"]
        return vars(counts) | {"problems": "\n".join(problems)}


def score_archive(
    inputs: Sequence[Path],
    folder: Path,
    address: str,
    settings: ModelSettings,
    job: Job,
    report: Callable[[str], None],
) -> Counts:
    files = _plan(inputs, folder.resolve(), job)
    settings = settings.model_copy(update={"model": [path.resolve() for path in settings.model]})
    if address == LOCAL:
        Classifier.from_settings(settings)  # a bad bundle gets one line here, not Ray's traceback
    counts = Counts()
    with _connected(address) as ray:
        on_gpu, resources = settings.device == "cuda", ray.cluster_resources()
        threads = settings.threads or (None if on_gpu else 1)
        room = resources.get("GPU", 1) if on_gpu else resources.get("CPU", 1) // (threads or 1)
        scored = ray.data.from_items(files, override_num_blocks=len(files)).map(
            _Scorer,
            fn_constructor_args=(
                settings.model_copy(update={"threads": threads}),
                replace(job, progress=False),
            ),
            compute=ray.data.ActorPoolStrategy(
                size=max(1, min(len(files), int(room))), max_tasks_in_flight_per_actor=1
            ),
            num_cpus=threads or 1,
            num_gpus=int(on_gpu),
        )
        for done in scored.iter_rows():
            counts = Counts(**{name: n + int(done[name]) for name, n in vars(counts).items()})
            for problem in done["problems"].splitlines():
                report(problem)
    return counts


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    with TemporaryDirectory() as home:
        options = _keep_local(Path(home)) if address == LOCAL else {}
        import ray

        try:
            ray.init(address, logging_level="error", **options)
        except (ConnectionError, ValueError) as error:
            raise SetupError(f"Cannot use Ray at {address}: {first_line(error)}") from None
        try:
            yield ray
        finally:
            ray.shutdown()


def _keep_local(home: Path) -> dict[str, Any]:
    """Options and environment for an instance that talks to nothing but loopback."""
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # despite its name, on every system
    # Without this file in its home, Ray asks the clouds' metadata services where it is running.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=str(home), USERPROFILE=str(home))
    return {"include_dashboard": False, "num_cpus": usable_cores()}


def _plan(inputs: Sequence[Path], folder: Path, job: Job) -> list[dict[str, str]]:
    """Each input file with its output, which has the same name and place under `folder`."""
    sources: dict[Path, Path] = {}
    for path, name in (found for given in inputs for found in _files(given.resolve(), folder)):
        output = folder / without_compression(name).with_suffix(f".{job.form}")
        if sources.setdefault(output, path) != path:
            raise InputError(f"{path} and {sources[output]} would both be written to {output}")
    if not sources:
        raise InputError(f"There are no files in {', '.join(map(str, inputs))}")
    if lost := sources.keys() & sources.values():
        raise InputError(f"The results would replace {min(lost)}; give another --output folder")
    for output in sources:
        output.parent.mkdir(parents=True, exist_ok=True)
    return [{"input": str(path), "output": str(output)} for output, path in sources.items()]


def _files(given: Path, output: Path) -> Iterator[tuple[Path, Path]]:
    if given.is_file():
        yield given, Path(given.name)
    elif not given.is_dir():
        raise InputError(f"{given} is not a file or a folder")
    elif given == output:
        raise InputError("--output must be another folder than --input")
    for path in sorted(given.rglob("*")):
        name = path.relative_to(given)
        hidden = any(part.startswith((".", "_")) for part in name.parts)  # such as _SUCCESS
        if (
            path.is_file()
            and not hidden
            and not (output in path.parents and given in output.parents)
        ):
            yield path, name
