"""Self-contained HTML pages: they load nothing, and their policy forbids it."""

import json
from html import escape
from typing import Any

from graphkit.display import assets
from graphkit.display.static_html import picture_html
from graphkit.draw import printable

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
_PARTIAL = "<p>The model is too large for one page: groups without a + open only in a notebook.</p>"


def page(title: str, body: str) -> str:
    styles = assets.styles(assets.STATIC / "viewer.css", assets.STATIC / "page.css")
    script = assets.script(assets.STATIC / "page.js")
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(printable(title))}</title>\n<style>{styles}</style></head>\n"
        f'<body class="gk-root gk-page">\n{body}\n<script type="module">{script}</script></body></html>\n'
    )


def viewer_html(frozen: dict[str, Any], *pictures: str, tall: bool = False) -> str:
    """A canvas over a frozen scene. The pictures show where scripts do not run, as in a mail's preview."""
    data = json.dumps(frozen).replace("<", "\\u003c")
    return (
        f'<div class="gk-frozen{" gk-fills-screen" if tall else ""}"><script type="application/json">{data}</script>'
        f"{''.join(map(picture_html, pictures))}</div>{'' if frozen['is_whole'] else _PARTIAL}"
    )
