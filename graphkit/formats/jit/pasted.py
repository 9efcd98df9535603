"""Finds TorchScript IR in a text and undoes what pasting did to it, keeping lines and columns where it can."""

import html
import re
from itertools import takewhile

from graphkit.formats.pasted import COLOUR_CODE, PLAIN_SIGNS, blank, without_quote_marks

_HEADER = re.compile(
    r"(?<![\w.])graph\s?\((?:\s*+(?:%|-{3,} stage)|\)\s?[:{]\s*+[^\n]{0,200}?(?:%\S{1,200}\s:|return\s?\(|=\s\w+::))"
)
_WITH = re.compile(r"with\s+\S+_\d+\s+=[\s>]*\Z")
_NODE = re.compile(r"%[^\s%]{1,200}\s:\s[^\n%]{1,300}?\s=\s(?:aten|prim|onnx)::\w")
_STATEMENT = re.compile(r"\s*+(?:%\S+ :|= \S|block\d+\(|-> \(|return \(|with \S+ =|\}\s*$|-{3,} stage|```|$)")


def looks_like_jit(text: str) -> bool:
    """True also for a graph with prose around it, and for one that lost its first lines."""
    text = COLOUR_CODE.sub("", text)
    return ("graph" in text and _HEADER.search(text) is not None) or first_node(text) is not None


def first_node(text: str) -> int | None:
    found = _NODE.search(text) if "::" in text else None
    return found.start() if found else None


def as_printed(text: str) -> str:
    """Without typographic characters, colour codes, HTML entities, quote markers and a `repr`'s escapes."""
    if not text.isascii():
        text = text.encode("utf-8", "backslashreplace").decode()
    text = COLOUR_CODE.sub("", text)
    if "-&gt;" in text or "=&quot;" in text or "=&lt;" in text:
        text = html.unescape(text)
    if "\\n  return (" in text:
        text = re.sub(r"\\([n\\\"'])", lambda escape: "\n" if escape[1] == "n" else escape[1], text)
    return without_quote_marks(text.translate(PLAIN_SIGNS).replace("\t", " ").replace("\r", ""))


def graph_starts(text: str) -> list[int]:
    """Where each graph begins. A `with` subgraph is a part of the graph before it."""
    starts = [found.start() for found in _HEADER.finditer(text)]
    return [start for start in starts if not _WITH.search(text, max(0, start - 200), start)]


def without_log_prefix(text: str, start: int) -> str:
    """Blanks what a logger wrote before every line of the graph at `start`, such as a timestamp."""
    lead = text[text.rfind("\n", 0, start) + 1 : start][:200]
    following = re.compile(r"\n\s*+(.*)").search(text, start)
    if not lead.strip() or following is None or _STATEMENT.match(following[1]):
        return text
    first, second = (re.sub(r"\d+", "0", line.lstrip()) for line in (lead, following[1][:400]))
    shared = "".join(
        a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    ).rstrip()
    if not shared:
        return text
    prefix = re.compile("^ *+" + re.escape(shared).replace("0", r"\d++"), re.MULTILINE)
    return text[:start] + prefix.sub(blank, text[start:])


def without_hard_wraps(text: str, start: int, fault: int) -> str:
    """Rejoins lines that a terminal cut at a fixed width, taken from the longest line up to the `fault`."""
    line_start, line_end = text.rfind("\n", 0, start) + 1, text.find("\n", fault)
    width = max(map(len, text[line_start : line_end if line_end >= 0 else None].split("\n")))
    lines = text[line_start:].split("\n")
    pieces = [text[:line_start]]
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        pieces += (line, "" if len(line) == width and not _STATEMENT.match(following) else "\n")
    return "".join(pieces)
