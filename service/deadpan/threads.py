"""Give each post of a thread its own ancestors as context, in time proportional to its size."""

from collections.abc import Sequence

from deadpan import text
from deadpan.errors import InputError
from deadpan.schema import Conversation, Options, Post, Thread

# Far more than a model reads, and few enough that a deep chain takes linear memory.
_ANCESTORS_KEPT = 32


def conversations(thread: Thread) -> list[Conversation]:
    """One for each post, in the order given."""
    shared = {name: getattr(thread, name) for name in Options.model_fields}
    found = []
    for index, outcome in enumerate(link(thread.posts)):
        if isinstance(outcome, InputError):
            raise InputError(f"posts.{index}: {outcome}")
        given = thread.posts[index].model_dump(include=set(shared), exclude_unset=True)
        own = {name: value for name, value in given.items() if value is not None}
        found.append(outcome.model_copy(update=shared | own))
    return found


def link(posts: Sequence[Post]) -> list[Conversation | InputError]:
    """For each post, its conversation or what is wrong with it. The ids 7 and "7" are one id."""
    places: dict[str, int] = {}
    problems: dict[int, InputError] = {}
    for index, post in enumerate(posts):
        if places.setdefault(str(post.id), index) != index:
            problems[index] = InputError("an earlier post has the same id")
    parents = [None if p.parent_id is None else places.get(str(p.parent_id)) for p in posts]

    contexts: dict[int, list[str]] = {}
    for start in range(len(posts)):
        climbed: dict[int, None] = {}  # an ordered set
        at: int | None = start
        while at is not None and at not in contexts and at not in climbed:
            climbed[at], at = None, parents[at]
        if at in climbed:
            for index in list(climbed)[list(climbed).index(at) :]:
                problems[index] = InputError("parent_id leads round in a cycle, back to this post")
                parents[index] = None
        for index in reversed(climbed):
            parent = parents[index]
            contexts[index] = [] if parent is None else _after(contexts[parent], posts[parent])
    return [problems.get(i) or _conversation(post, contexts[i]) for i, post in enumerate(posts)]


def _after(context: list[str], parent: Post) -> list[str]:
    if not parent.text or parent.text.isspace() or text.is_deleted(parent.text):
        return context
    return [*context[1 - _ANCESTORS_KEPT :], parent.text]


def _conversation(post: Post, context: list[str]) -> Conversation:
    same = {name: value for name, value in post if name in Conversation.model_fields}
    response = text.DELETED if post.text is None else post.text
    # Its parts were checked as a post, and a text can be megabytes that every descendant holds.
    return Conversation.model_construct(**same, response=response, context=context)
