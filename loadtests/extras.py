"""Measure languages, author history, kind and explanations on the test sets, for the docs."""

import argparse
import random
import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from deadpan import Classifier, habits
from deadpan.evaluation import Scored
from deadpan.files.rows import read_rows
from deadpan_export.training.history import BOUND, Authored, fit_pull

_ENGLISH = ("figlang_reddit", "figlang_twitter", "sarc", "isarcasm", "ordinary_reddit")


def languages(classifier: Classifier, read):
    for name, code in {"tamil": "ta", "malayalam": "ml", "hinglish": "hi"}.items():
        if code in classifier.models.by_language:
            rows = read(f"{name}.test")
            routed, told = (Scored.of(classifier, rows, language=c).summary() for c in (None, code))
            yield f"{name} macro F1", f"{routed.f1:.3f} routed, {told.f1:.3f} with a hint"
    rows = [row for name in _ENGLISH for row in read(f"{name}.test", labelled=False)]
    started = time.perf_counter()
    astray = [classifier.detect(row.conversation.response) != "en" for row in rows]
    each = (time.perf_counter() - started) / len(rows) * 1000
    yield "English routed elsewhere", f"{np.mean(astray):.2%} of {len(rows)}, {each:.2f} ms each"


def history(classifier: Classifier, read):
    calibration, model = classifier.english.manifest.calibration, classifier.models.history
    train, twitter, reddit = (
        Authored.of(Scored.of(classifier, read(name), language="en"), calibration)
        for name in ("history_twitter.train", "history_twitter.test", "history_reddit.test")
    )

    def accuracy(rows: Authored, shift=0.0) -> str:
        return f"{((rows.log_odds + shift > 0) == rows.labels).mean():.3f}"

    recalibrated = LogisticRegression().fit(train.log_odds[:, None], train.labels)
    refitted = recalibrated.score(twitter.log_odds[:, None], twitter.labels)
    yield "twitter accuracy, text recalibrated", f"{refitted:.3f}"
    for name, rows in {"twitter": twitter, "reddit": reddit}.items():
        own = [row.author_history for row in rows.conversations]
        variants = {"none": [[]] * len(own), "own": own, "own last 3": [past[-3:] for past in own]}
        variants["shuffled"] = random.Random(0).sample(own, len(own))
        for label, pasts in variants.items():
            started, pairs = time.perf_counter(), zip(rows.conversations, pasts, strict=True)
            shift = np.array([model.adjustment(row.response, past) for row, past in pairs])
            each = (time.perf_counter() - started) / len(own) * 1000
            yield f"{name} accuracy, history: {label}", f"{accuracy(rows, shift)}, {each:.2f} ms"

    whole, short, test = train.features(), train.features(random.Random(0)), twitter.features()
    families = np.array(habits.family_of_each_feature())

    def refit(used: np.ndarray) -> str:
        pull = fit_pull(whole[:, used], short[:, used], train)
        return accuracy(twitter, BOUND * np.tanh((test[:, used] @ pull[:-1] + pull[-1]) / BOUND))

    yield "refitted on every family", refit(families != "")
    for family in habits.FAMILIES:
        yield family, f"{refit(families == family)} alone, {refit(families != family)} without"


def kind(classifier: Classifier, read):
    rows = [r for r in read("lingklinger.test", labelled=False) if r.fields["kind"] != "regular"]
    results = Scored.of(classifier, rows, threshold=0).results
    right = [result.kind == row.fields["kind"] for result, row in zip(results, rows, strict=True)]
    yield "irony or sarcasm, accuracy", f"{np.mean(right):.3f} of {len(rows)}"


def explanations(classifier: Classifier, read):
    rng, rows = random.Random(0), read("figlang_reddit.test") + read("figlang_twitter.test")
    rows = [row for row in rng.sample(rows, 400) if len(row.conversation.response.split()) >= 8]
    asked = [row.conversation.model_copy(update={"explain": True}) for row in rows[:150]]
    moves = {"top": [], "random": []}
    for task in classifier.score(asked):
        result, spans = task.result(), [one.span for one in task.occlusions if one.span]
        if len(spans) < 4:
            continue
        top = [(span.start, span.end) for span in result.explanation.spans[:2]]
        for name, removed in {"top": top, "random": rng.sample(spans, 2)}.items():
            reply = task.conversation.response
            for start, end in sorted(removed, reverse=True):
                reply = reply[:start] + reply[end:]
            without = classifier.classify(reply, task.conversation.context, language="en")
            moves[name].append(abs(result.probability - without.probability))
    top, chance = np.mean(moves["top"]), np.mean(moves["random"])
    yield "move without two spans", f"top {top:.3f}, random {chance:.3f}, {len(moves['top'])} rows"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.SPLIT.jsonl.xz files")
    parser.add_argument("--model", type=Path, action="append", help="bundles to add")
    arguments = parser.parse_args()
    classifier = Classifier(arguments.model)

    def read(name: str, labelled: bool = True):
        return read_rows(arguments.data / f"{name}.jsonl.xz", labelled=labelled)

    for part in (languages, history, kind, explanations):
        for name, value in part(classifier, read):
            print(f"{name:<42}{value}", flush=True)


if __name__ == "__main__":
    main()
