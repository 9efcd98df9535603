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


def compact(amount: float, units: tuple[str, ...] = ("", "K", "M", "G", "T", "P")) -> str:
    """Three figures and a unit: 22.6M."""
    for power, unit in enumerate(units):
        if amount < 999.5 * 1000**power:
            return f"{amount / 1000**power:.3g}{unit}"
    return f">999{units[-1]}"


def compact_bytes(amount: int) -> str:
    return compact(amount, (" B", " kB", " MB", " GB", " TB", " PB"))


def compact_seconds(seconds: float) -> str:
    return compact(seconds * 1e6, (" µs", " ms")) if seconds < 0.9995 else f"{seconds:,.2f} s"


def compact_number(number: float, figures: int = 4) -> str:
    """Integers are exact, and other numbers whole up to a million: 0.01234, 65504, 3.403e+38."""
    if isinstance(number, int) and abs(number) < 10**9:
        return str(int(number))
    return f"{number:.0f}" if 10**figures - 0.5 <= abs(number) < 1e6 else f"{number:.{figures}g}"
