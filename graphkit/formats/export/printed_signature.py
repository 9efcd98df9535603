"""What surrounds the code in a print: an ExportedProgram's signature and ranges, and a module's tree of classes."""

import re
from dataclasses import dataclass, field

from graphkit.formats.export.lines import Lines
from graphkit.formats.export.program import Argument, Role
from graphkit.formats.export.python_syntax import UnreadableError, argument
from graphkit.formats.export.stated_types import parse_expression
from graphkit.formats.pasted import STRING

_HEADING = re.compile(r"Graph [Ss]ignature:")
_RANGES = re.compile(r"Range constraints:|Symbol to range:")
_RANGE = re.compile(r"(?:\{|, )\s*+([^:,{}]++): (?:VR\[|\w++\((?:lower|min_val)=)([^,]{1,40}+), (?:\w++=)?([^,\])]++)")
_LISTED_SPEC = re.compile(r"^\w*+: ([A-Z_]++)(?: target='(.*)')?(?: persistent=\w+)?$", re.MULTILINE)
_OLD_SPEC = re.compile(r"\b(In|Out)putSpec\(")
_OLD_KIND, _OLD_TARGET = re.compile(r"Kind\.(\w+)"), re.compile(rf"\btarget=({STRING})")
_OLD_VALUE = re.compile(rf"ConstantArgument\((?:name='\w*+',\s*+)?value=({STRING}|[\w.+-]++)\)")
_TABLE_OF_2_1 = re.compile(r"\b(inputs_to_parameters|inputs_to_buffers|buffers_to_mutate)=\{([^{}]*+)\}")
_LONGEST_PATH = 1000
_TREE_ENTRY = re.compile(r"\(([^()]+)\): (\w+)\((.*)")


@dataclass
class Signature:
    """Roles by position, as not every spec has a name. PyTorch 2.1 has only `by_name`."""

    inputs: list[Role] = field(default_factory=list)
    outputs: list[Role] = field(default_factory=list)
    by_name: dict[str, Role] = field(default_factory=dict)
    constants: dict[int, Argument] = field(default_factory=dict)
    ranges: dict[str, tuple[int | None, int | None]] = field(default_factory=dict)
    is_whole: bool = False


def read_signature(text: str) -> Signature:
    """From the text between a program's code and the next print."""
    signature = Signature()
    if (heading := _HEADING.search(text)) is None:
        return signature
    ranges = _RANGES.search(text, heading.end())
    specs = text[heading.end() : ranges.start() if ranges else None]
    inputs, _, outputs = specs.partition("# outputs")
    signature.inputs, signature.outputs = (
        [Role(kind.lower(), target) for kind, target in _LISTED_SPEC.findall(part)] for part in (inputs, outputs)
    )
    _read_old_specs(specs, signature)
    if ranges:
        stated = text[ranges.end() :].partition("}")[0]
        signature.ranges = {name: (_bound(low), _bound(high)) for name, low, high in _RANGE.findall(stated)}
        signature.is_whole = True
    return signature


def _read_old_specs(text: str, signature: Signature) -> None:
    """`ExportGraphSignature(...)`, which PyTorch printed until 2.7."""
    _, *parts = _OLD_SPEC.split(text)
    for side, spec in zip(parts[::2], parts[1::2], strict=True):
        kind, target, value = (pattern.search(spec) for pattern in (_OLD_KIND, _OLD_TARGET, _OLD_VALUE))
        if kind is None or "target=" not in spec:
            return
        if value and side == "In" and (tree := parse_expression(value[1])):
            try:
                signature.constants[len(signature.inputs)] = argument(tree)
            except UnreadableError:
                return
        roles = signature.inputs if side == "In" else signature.outputs
        roles.append(Role(kind[1].lower(), target[1][1:-1] if target else ""))
    kinds = {"inputs_to_parameters": "parameter", "inputs_to_buffers": "buffer", "buffers_to_mutate": "buffer_mutation"}
    for table, pairs in _TABLE_OF_2_1.findall(text):
        signature.by_name |= {name: Role(kinds[table], to) for name, to in re.findall(r"'(\w+)': '([^']*)'", pairs)}


def _bound(text: str) -> int | None:
    return int(text) if re.fullmatch(r"-?\d{1,18}", text.strip()) else None


def read_module_tree(lines: Lines, definition: int) -> dict[str, str]:
    """The classes by path, from the tree that `print(module)` puts before the code."""
    end = lines.previous(definition)
    while end and "wrap(" in lines.stripped[end]:
        end = lines.previous(end)
    start = end
    while start and (lines.stripped[start] in ("", ")") or lines.stripped[start].startswith("(")):
        start -= 1
    root = re.search(r"\b(\w++)\(\)?$", lines.stripped[start])
    classes, path = {"": root[1]} if root else {}, ""
    for line in lines.stripped[start + 1 : end]:
        if (entry := _TREE_ENTRY.match(line)) and len(path) < _LONGEST_PATH:
            inner = f"{path}.{entry[1]}".removeprefix(".")
            # fx stands a plain Module in for each parent of what it calls.
            classes[inner] = "" if entry[2] == "Module" else entry[2]
            path = path if entry[3] else inner
        elif line == ")" and len(path) < _LONGEST_PATH:
            path = path.rpartition(".")[0]
    return classes
