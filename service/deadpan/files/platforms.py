"""Turn the JSON of Reddit, Mastodon, Bluesky and X into posts: `id`, `parent_id` and `text`."""

import re
from collections.abc import Iterator
from html.parser import HTMLParser
from typing import Any

from deadpan import text
from deadpan.files.records import Fields

_REDDIT_PREFIX = re.compile(r"^t[13]_")


def posts_in(value: Fields) -> tuple[list[Fields], list[Fields]] | None:
    """A platform's posts, and those that it holds only as their parents. None for a plain row."""
    if value.get("kind") in ("Listing", "t1", "t3") and isinstance(value.get("data"), dict):
        return list(_reddit(value)), []
    if "descendants" in value and "ancestors" in value:
        return [_mastodon(status) for status in value["ancestors"] + value["descendants"]], []
    if "in_reply_to_id" in value and "content" in value:
        return [_mastodon(value)], []
    if isinstance(value.get("thread"), dict) and "$type" in value["thread"]:
        return list(_bluesky(value["thread"])), []
    if "text" in value or "response" in value:
        return ([value | _tweet(value)], []) if "edit_history_tweet_ids" in value else None
    if isinstance(tweets := value.get("data"), dict | list):
        included = value.get("includes", {}).get("tweets", [])
        listed = tweets if isinstance(tweets, list) else [tweets]
        return list(map(_tweet, listed)), list(map(_tweet, included))
    if "selftext" in value and "title" in value:  # a submission in a Reddit dump
        return [value | _submission(value)], []
    return None


def bare(identifier: Any) -> Any:
    """Reddit puts a prefix on `parent_id` that `id` lacks."""
    return _REDDIT_PREFIX.sub("", identifier) if isinstance(identifier, str) else identifier


def _post(identifier: Any, parent: Any, words: str | None) -> Fields:
    return {"id": identifier, "parent_id": parent, "text": words}


def _reddit(listing: Fields) -> Iterator[Fields]:
    things = [listing]
    while things:
        thing = things.pop()
        data = thing["data"]
        if thing["kind"] == "Listing":
            things += reversed(data["children"])
        elif thing["kind"] == "t3":
            yield _submission(data)
        elif thing["kind"] == "t1":  # a "more" is a link to comments that the file lacks
            yield _post(data["id"], bare(data["parent_id"]), data["body"])
            things += [data["replies"]] if data.get("replies") else []


def _submission(data: Fields) -> Fields:
    body = "" if text.is_deleted(data.get("selftext") or "") else data.get("selftext") or ""
    return _post(data["id"], None, f"{data['title']}\n\n{body}".strip())


def _mastodon(status: Fields) -> Fields:
    page = _PlainText()
    page.feed(status["content"])
    page.close()
    words = f"{status.get('spoiler_text') or ''}\n{''.join(page.parts)}".strip()
    return _post(status["id"], status["in_reply_to_id"], words)


class _PlainText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []

    def handle_starttag(self, tag: str, attrs: Any) -> None:
        self.parts.append("\n" if tag in ("p", "br", "li") else "")

    def handle_data(self, data: str) -> None:
        self.parts.append(data)


def _bluesky(thread: Fields) -> Iterator[Fields]:
    """Ancestors first, then the post and its replies. A blocked or missing post has no text."""
    nodes = [(thread, None)]
    while parent := nodes[-1][0].get("parent"):
        nodes.append((parent | {"replies": []}, None))
    while nodes:
        node, above = nodes.pop()
        if post := node.get("post"):
            record = post["record"]
            answered = (record.get("reply") or {}).get("parent", {}).get("uri")
            yield _post(post["uri"], answered or above, record["text"])
            nodes += [(reply, post["uri"]) for reply in reversed(node.get("replies") or [])]
        else:
            yield _post(node["uri"], above, None)


def _tweet(tweet: Fields) -> Fields:
    links = tweet.get("referenced_tweets") or []
    parent = next((link["id"] for link in links if link["type"] == "replied_to"), None)
    return _post(tweet["id"], parent, (tweet.get("note_tweet") or tweet)["text"])
