"""A model's text made safe to show, and measured without a font engine."""

import re
import unicodedata

# What XML forbids, what UTF-8 cannot encode, and the invisible marks that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

# Advances in thousandths of an em, rounded up from those that Helvetica, Arial and Liberation Sans share.
_ADVANCES = {
    character: advance
    for characters, advance in (
        ("ijl'|", 230),
        (" !,./:;I[\\]ft·", 280),
        ('()-r`{}"*', 350),
        ("cksvxyzJ^", 500),
        ("0123456789abdeghnopquL_#$?", 560),
        ("+<=>~×FTZ", 610),
        ("ABEKPSVXY&", 670),
        ("CDHNRUw", 725),
        ("GOQMm", 835),
        ("W@%…", 1000),
    )
    for character in characters
}


def printable(text: str) -> str:
    """The same text with control characters and lone surrogates as visible escapes."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def clip(text: str, limit: int) -> str:
    """Printable and at most `limit` characters. The middle goes, since names differ at their ends."""
    if len(text) > 4 * limit:
        text = text[: 2 * limit] + text[-2 * limit :]
    text = printable(text)
    if len(text) <= limit:
        return text
    head = limit // 2
    return f"{text[:head]}…{text[head + 1 - limit :]}"


def width(text: str, size: float, bold: bool = False) -> float:
    """In pixels, erring on the wide side."""
    advance = sum(_ADVANCES.get(character) or _rare_advance(character) for character in text)
    return advance * size / 1000 * (1.1 if bold else 1.02)


def _rare_advance(character: str) -> int:
    return 1050 if unicodedata.east_asian_width(character) in "WF" else 800
