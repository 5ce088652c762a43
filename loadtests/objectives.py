"""Print each objective beside what was measured, and fail if any is missed."""

from collections.abc import Iterable


def report(objectives: Iterable[tuple[str, object, bool]]) -> int:
    """The exit status, for objectives given as (wording, measured value, whether it is met)."""
    missed = 0
    for wording, value, met in objectives:
        shown = f"{value:.4g}" if isinstance(value, float) else value
        print(f"{'ok    ' if met else 'MISSED'} {wording}: {shown}", flush=True)
        missed += not met
    return 1 if missed else 0
