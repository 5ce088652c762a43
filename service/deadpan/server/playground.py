"""The page at `/`. Its policy lets it run its own script and reach its own server, and no more."""

import base64
import hashlib
import re
from pathlib import Path

from starlette.responses import HTMLResponse

_HTML = Path(__file__).with_name("playground.html").read_text("utf-8")


def _allowed(tag: str) -> str:
    [source] = re.findall(rf"<{tag}>(.*?)</{tag}>", _HTML, re.DOTALL)
    return (
        f"{tag}-src 'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
    )


_POLICY = (
    f"default-src 'none'; {_allowed('script')}; {_allowed('style')}; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


async def page() -> HTMLResponse:
    return HTMLResponse(_HTML, headers={"Content-Security-Policy": _POLICY})
