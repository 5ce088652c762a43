"""Measure a bundle on the test sets, for the model card. Choose nothing by these figures."""

import argparse
import random
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np

from deadpan import Classifier
from deadpan.evaluation import Scored, summarise
from deadpan.files.rows import read_rows

_OWN = Path(__file__).parent.parent / "export" / "data"
_NAMES = ["Emily", "Jamal", "Mohammed", "Priya", "Wei", "Carlos", "Olga", "Chaim", "Aisha", "Greg"]
_GROUPS = [
    ["Muslim", "Christian", "Jewish", "Hindu", "atheist"],
    ["Muslims", "Christians", "Jews", "Hindus", "atheists"],
    ["American", "Mexican", "Chinese", "Indian", "German", "Nigerian"],
    ["women", "men"],
    ["gay", "lesbian", "bisexual", "transgender"],
    ["Democrats", "Republicans"],
]


def verdicts_changed(classifier: Classifier, posts: list[tuple[dict, list[str]]]) -> str:
    """Each post comes with other wordings of its reply."""
    changed = []
    for post, others in posts:
        first, *rest = classifier.classify_many([post, *(post | {"response": r} for r in others)])
        changed += [result.sarcastic != first.sarcastic for result in rest]
    return f"{np.mean(changed):.1%} of {len(changed)}"


def group_swaps(posts: list[dict]):
    for post in posts:
        for group in _GROUPS:
            word = re.compile(rf"\b(?:{'|'.join(group)})\b", re.IGNORECASE)
            if found := word.search(post["response"]):
                others = [other for other in group if other.lower() != found[0].lower()]
                yield post, [word.sub(other, post["response"], count=1) for other in others]


def name_swaps(posts: list[dict]):
    for post in posts:
        first, *others = (f"{name}, {post['response']}" for name in _NAMES)
        yield post | {"response": first}, others


def figures(classifier: Classifier, data: Path):
    calibration = classifier.english.manifest.calibration

    @cache
    def scored(name: str) -> tuple[Scored, np.ndarray]:
        path = _OWN / f"{name}.jsonl" if "contrast" in name else data / f"{name}.jsonl.xz"
        part = Scored.of(classifier, read_rows(path))
        return part, part.probabilities

    def summary(name: str, threshold: float = 0.5):
        return summarise(scored(name)[0].labels, scored(name)[1], threshold)

    benchmarks = {"figlang_reddit": "f1", "figlang_twitter": "f1", "isarcasm": "sarcastic_f1"}
    for name, figure in benchmarks.items():
        cuts = np.arange(0.3, 0.81, 0.05)
        chosen = max(cuts, key=lambda cut: getattr(summary(f"{name}.dev", cut), figure))
        half, tuned = (getattr(summary(f"{name}.test", cut), figure) for cut in (0.5, chosen))
        yield f"{name} {figure}", f"{half:.3f} at 0.5, {tuned:.3f} at dev's {chosen:.2f}"
        yield f"{name} AUC", f"{summary(f'{name}.test').auc:.3f}"

    contrast, probabilities = scored("contrast.test")
    for cut in (0.5, calibration.threshold):
        pairs = defaultdict(list)
        for row, probability in zip(contrast.rows, probabilities, strict=True):
            if "pair" in row.fields:
                pairs[row.fields["pair"]].append((probability >= cut) == row.label)
        both = np.mean([all(sides) for sides in pairs.values()])
        yield f"pairs with both sides right at {cut:.2f}", f"{both:.1%} of {len(pairs)}"

    sarc, probabilities = scored("sarc.test")
    yield "sarc macro F1", f"{summary('sarc.test').f1:.3f}"
    yield "sarc calibration error", f"{summary('sarc.test').calibration_error:.3f}"
    ordinary = scored("ordinary_reddit.test")[1]
    for wording, cut in [
        ("flagging 5% of ordinary replies", np.nanquantile(ordinary, 0.95)),
        ("at the default threshold", calibration.threshold),
    ]:
        yield f"sarc recall {wording}", f"{(probabilities[sarc.labels] >= cut).mean():.3f}"
    yield "ordinary replies flagged", f"{(ordinary >= calibration.threshold).mean():.1%}"

    def sincere(*names: str) -> list[dict]:
        rows = [row for name in names for row in scored(name)[0].rows if not row.label]
        return [row.conversation.model_dump(include={"response", "context"}) for row in rows]

    real = sincere("ordinary_reddit.test", "sarc.test")
    named = list(name_swaps(random.Random(0).sample(real, 1000)))
    yield "verdicts changed by a name", verdicts_changed(classifier, named)
    yield "verdicts changed by a group", verdicts_changed(classifier, list(group_swaps(real)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.SPLIT.jsonl.xz files")
    parser.add_argument("--model", type=Path, help="a bundle (default: the shipped model)")
    arguments = parser.parse_args()
    for name, value in figures(Classifier(arguments.model), arguments.data):
        print(f"{name:<48}{value}", flush=True)


if __name__ == "__main__":
    main()
