"""What is typed under Inputs, as the argument of `Model.with_inputs`."""

import re
from collections.abc import Mapping

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Expr
from graphkit.ir.dims import dim_param
from graphkit.messages import did_you_mean, listed

_LONGEST = 4096
_SETTING = re.compile(r"""[\s,;]*+["']?([^=:,;"']+?)["']?\s*+[=:]\s*+["']?([\w?+*/-]++)["']?[\s,;]*+""")
_INNER_SETTING = re.compile(r"(?<=[\[(,])\s*+([^\[(,=]++)=\s*+(\d++)")
# `1, 3`, `1x3`, `float32 1 3` or `torch.Size([1, 3])`.
_LOOSE_SHAPE = re.compile(r"(?:([a-zA-Z]\w*+)[\s,]++)?(\d++(?:\s*+[x×, ]?\s*+\d++)*+),?|torch\.Size\((\[.*\])\)")


def requested_types(analysis: Analysis, types: Mapping[str, str], sizes: str) -> dict[str, str | int]:
    """`types` has what was typed for each input, by its name, and `sizes` settings such as `batch=1`.

    An input's field takes those too, alone or in its shape. They then hold for every input.
    """
    requested: dict[str, str | int] = {}
    settings = _settings(sizes) if sizes.strip() else []
    for name, typed in types.items():
        text = typed.strip()
        if len(text) > _LONGEST:
            requested[name] = text
        elif re.match(r"[^\[(]*?[=:]", text):
            settings += _settings(text)
        else:
            settings += [(size.strip(), number) for size, number in _INNER_SETTING.findall(text)]
            requested[name] = _as_type(_INNER_SETTING.sub(r"\2", text))
    _require_dtypes(analysis, requested)
    known = _size_names(analysis)
    numbers: dict[str, str | int] = {}
    for name, given in settings:
        if name not in known:
            others = f"; they have {listed(map(repr, known))}" if known else "; all their sizes are numbers or unknown"
            raise GraphkitError(f"no input has a size named {name!r}{did_you_mean(name, known) or others}")
        size = int(given) if given.isdecimal() else given
        if numbers.setdefault(name, size) != size:
            raise GraphkitError(f"{name} is given as both {numbers[name]} and {size}")
    return requested | numbers


def _require_dtypes(analysis: Analysis, types: Mapping[str, str | int]) -> None:
    """A shape alone keeps an input's dtype. Where there is none, the step would leave the type needed."""
    for value in analysis.wiring.main.inputs:
        shape = str(types.get(value.name, ""))
        if shape.startswith("[") and analysis.fact(value).dtype is None:
            raise GraphkitError(f"{value.name!r} needs a dtype as well as a shape, as in float32{shape[:80]}")


def _settings(text: str) -> list[tuple[str, str]]:
    inner, position, found = text.strip().removeprefix("{").removesuffix("}"), 0, []
    while len(inner) <= _LONGEST and (setting := _SETTING.match(inner, position)):
        found.append((setting[1], setting[2]))
        position = setting.end()
    if position < len(inner):
        raise GraphkitError(f"cannot read {text[:80]!r}; give each size a number, as in batch=1, length=128")
    return found


def _as_type(text: str) -> str:
    if (loose := _LOOSE_SHAPE.fullmatch(text)) is None:
        return text
    return loose[3] or f"{loose[1] or ''}[{','.join(re.findall('[0-9]+', loose[2]))}]"


def _size_names(analysis: Analysis) -> list[str]:
    """As the file spells them and as the tables do."""
    shapes = (analysis.fact(value).shape or () for value in analysis.wiring.main.inputs)
    sizes = [size for shape in shapes for size in shape if isinstance(size, Expr)]
    return list(dict.fromkeys(name for size in sizes for name in (dim_param(size), str(size))))
