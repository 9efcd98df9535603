"""The schemas of PyTorch's operators. tests/jit/record_schemas.py records ATen's, less those with `out=`."""

import ast
import re
from collections import defaultdict
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

REQUIRED: Any = object()
# c10::ScalarType, in its order.
SCALAR_TYPES = dict(enumerate(("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")))
SCALAR_TYPES |= {9: "complex64", 10: "complex128", 11: "bool", 15: "bfloat16"}
SCALAR_TYPE_CODES = {dtype: code for code, dtype in SCALAR_TYPES.items()}

_LINE = re.compile(r"(\w+)\.?(\w*)\((.*)\) ?(\S*)")
_PARAMETER = re.compile(r"\*|([^\s,]+) (\w+)(?:=(\[[^\]]*\]|'[^']*'|[^,]+))?")
# They are Python functions, so PyTorch has no schemas for them. `Any...` takes all further arguments.
_HIGHER_ORDER = """
cond(Any pred, Graph true_graph, Graph false_graph, Any[] operands) Any[]
while_loop(Graph cond_graph, Graph body_graph, Any[] carried_inputs, Any[] additional_inputs) Any[]
map_impl(Graph body, Any[] xs, Any[] operands) Any[]
scan(Graph body, Any[] init, Any[] xs, Any[] additional_inputs) Any[]
wrap_with_set_grad_enabled(bool enabled, Graph body, Any... operands) Any[]
wrap_with_autocast(str device_type, ScalarType? dtype, bool enabled, bool? cache, Graph body, Any... operands) Any[]
invoke_subgraph(Graph body, str? identifier, Any... operands) Any[]
"""


class Parameter(NamedTuple):
    """`type` is as in a schema, such as `int[2]?`, with `int` for SymInt."""

    name: str
    type: str
    default: Any = REQUIRED
    is_keyword: bool = False

    @property
    def is_list(self) -> bool:
        return self.type.rstrip("?").endswith(("]", "..."))

    @property
    def length(self) -> int:
        """How often a single number is repeated to make the list; 0 if it takes no single number."""
        return int(match[1]) if (match := re.search(r"\[(\d+)\]", self.type)) else 0


class Schema(NamedTuple):
    overload: str
    parameters: tuple[Parameter, ...]
    returns: tuple[str, ...]


def base_name(op: str) -> str:
    """`add` for `add_`, and `__and__` for `__iand__`."""
    if op in ("__iand__", "__ior__", "__ixor__", "__ilshift__", "__irshift__"):
        return f"__{op[3:]}"
    return op if op.endswith("__") else op.removesuffix("_")


def parse_parameters(text: str) -> tuple[Parameter, ...]:
    parameters, is_keyword = [], False
    for match in _PARAMETER.finditer(text):
        if match[0] == "*":
            is_keyword = True
        else:
            parameters.append(
                Parameter(match[2], match[1], ast.literal_eval(match[3]) if match[3] else REQUIRED, is_keyword)
            )
    return tuple(parameters)


@cache
def _lines(domain: str) -> dict[str, list[re.Match[str]]]:
    is_aten = domain == "aten"
    text = files(__package__).joinpath("aten_schemas.txt").read_text(encoding="utf-8") if is_aten else _HIGHER_ORDER
    by_op = defaultdict(list)
    for match in _LINE.finditer(text):
        by_op[match[1]].append(match)
    return dict(by_op)


@lru_cache(4096)
def schemas(domain: str, op: str) -> tuple[Schema, ...]:
    """Every overload. An in-place operator has those of the plain one too."""
    lines = _lines(domain) if domain in ("aten", "higher_order") else {}
    found = (line for name in dict.fromkeys((op, base_name(op))) for line in lines.get(name, ()))
    return tuple(Schema(line[2], parse_parameters(line[3]), tuple(filter(None, line[4].split(",")))) for line in found)


def find_schema(domain: str, op: str, overload: str) -> Schema | None:
    """The overload without a name is "" or "default"."""
    name = "" if overload == "default" else overload
    return next((schema for schema in schemas(domain, op) if schema.overload == name), None)
