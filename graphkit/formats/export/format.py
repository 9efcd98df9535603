"""How torch.export and torch.fx are recognised: as an archive, as a print and as a live object."""

import re
from dataclasses import replace
from typing import Any

from graphkit.errors import LoadError
from graphkit.formats.export.archive import read_archive, read_extracted
from graphkit.formats.export.document import EXPORT, to_document
from graphkit.formats.export.live import read_live
from graphkit.formats.export.printed import read_print
from graphkit.formats.export.program import Program
from graphkit.formats.export.remarks import choose_program
from graphkit.formats.format import Binary, Format, ReadOptions, Text
from graphkit.formats.pasted import unwrap
from graphkit.ir import Document

# TorchScript IR starts with `graph(` as well, so a list of nodes is claimed before that format is asked.
_SURE_SIGN = re.compile(r"(?:placeholder|get_attr)\[target=|graph\(\):\s++%\w++\s:\s\[(?:num_|#)users")
_JSON = re.compile(r'"graph_module"\s*+:')
_TRACE = re.compile(r"def\sforward\(|users=\d++\]|=\storch\.ops\.|ExportedProgram:|opcode\s++name\s++target")


def _document(program: Program | None, options: ReadOptions) -> Document | None:
    if program is not None and options.opset is not None:
        raise LoadError("opset= is for an ONNX graph that states none; to change a model's opset, apply a pass")
    return None if program is None else _with_weight_names(to_document(program), program)


def _with_weight_names(document: Document, program: Program) -> Document:
    names = {name: role.target for name, role in program.input_roles.items() if role.is_weight}
    inputs = tuple(replace(port, weight_name=names.get(port.name, "")) for port in document.graph.inputs)
    return replace(document, graph=replace(document.graph, inputs=inputs))


def _read_binary(binary: Binary, options: ReadOptions) -> Document | None:
    return _document(read_archive(binary, options.graph), options)


def _read_text(text: Text, options: ReadOptions) -> Document | None:
    if _JSON.search(text.content) and (bare := unwrap(text.content, _JSON)).lstrip().startswith("{"):
        return _document(read_extracted(bare, options.graph), options)
    return _document(read_print(text.content, options.graph), options) if _SURE_SIGN.search(text.unquoted) else None


def _guess_text(text: Text, options: ReadOptions) -> Document | None:
    return _document(read_print(text.content, options.graph), options) if _TRACE.search(text.content) else None


def _read_object(source: Any, options: ReadOptions) -> Document | None:
    if (program := read_live(source)) is not None:
        choose_program(type(source).__name__, options.graph, 1)
    return _document(program, options)


FORMAT = Format(
    "export",
    "torch.export program",
    EXPORT,
    suffixes=(".pt2",),
    read_binary=_read_binary,
    read_text=_read_text,
    read_object=_read_object,
    guess_text=_guess_text,
    takes_options=True,
    marks_weights=True,
    producer="pytorch",
)
