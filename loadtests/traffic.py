"""The conversations that load tests send."""

import random
from collections.abc import Sequence
from pathlib import Path

from deadpan.files.rows import read_rows

_OWN_ROWS = Path(__file__).parent.parent / "export" / "data" / "written_contrast.train.jsonl.xz"


def conversations(files: Sequence[Path] = ()) -> list[dict]:
    """The rows of these files, shuffled; without files, made-up threads of realistic lengths."""
    rng = random.Random(0)
    if not files:
        return _made_up(rng)
    rows = [row.conversation for path in files for row in read_rows(path, labelled=False)]
    rng.shuffle(rows)
    return [row.model_dump(include={"response", "context"}) for row in rows]


def _made_up(rng: random.Random) -> list[dict]:
    """Mostly posts of a sentence or two, with a long tail, as on Reddit and Twitter."""
    sentences = [row.conversation.response for row in read_rows(_OWN_ROWS)]

    def post() -> str:
        return " ".join(rng.choices(sentences, k=min(300, 1 + int(rng.lognormvariate(0.5, 1)))))

    depths = rng.choices([0, 1, 2, 3, 8], [10, 20, 35, 25, 10], k=4000)
    return [{"response": post(), "context": [post() for _ in range(depth)]} for depth in depths]
