"""What every peer reads: the reply and three turns, newest first, in 128 tokens."""

TOKENS = 128


def joined(item: dict) -> str:
    return "</s></s>".join([item["response"], *item["context"][:-4:-1]])
