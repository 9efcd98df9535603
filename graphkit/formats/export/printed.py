"""Finds the prints of torch.export and torch.fx in a text, and reads the one that is asked for."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from graphkit.errors import LimitError, LoadError
from graphkit.formats.export import printed_code, printed_nodes
from graphkit.formats.export.lines import Lines
from graphkit.formats.export.nodes import FxGraph, to_program
from graphkit.formats.export.printed_signature import Signature, read_module_tree, read_signature
from graphkit.formats.export.program import Program, Ref, Role
from graphkit.formats.export.remarks import choose_program
from graphkit.formats.export.weights import without_weights
from graphkit.ir import Remark
from graphkit.limits import MAX_NODES

# Each print's first line, and what reads it, given the line on which the next one starts.
Prints = dict[int, Callable[[int], Program]]


def read_print(text: str, graph: int) -> Program | None:
    """None if the text holds no print."""
    lines = Lines(text)
    if sum(" = " in line and line[0] != "#" for line in lines.stripped) > MAX_NODES:
        raise LimitError(f"the text has more than {MAX_NODES:,} nodes, which is the limit")
    try:
        return _read(lines, graph)
    except LoadError:
        if (number := next((at for at, line in enumerate(lines.stripped) if _is_flattened(line)), None)) is None:
            raise
    raise lines.error(number, "the print has lost its line breaks; paste it as it was printed")


def _is_flattened(line: str) -> bool:
    is_code = "def forward(" in line.partition("#")[0] and " return " in line
    return is_code or len(printed_nodes.LISTED.findall(line)) > 1


def _read(lines: Lines, graph: int) -> Program | None:
    prints = _find(lines)
    if not prints:
        _refuse_fragment(lines)
        return None
    starts = [*sorted(prints), len(lines.raw)]
    remarks = choose_program("text", graph, len(prints))
    program = prints[starts[graph]](starts[graph + 1])
    return without_weights(replace(program, remarks=(*remarks, *program.remarks)), "are not in a print")


def _find(lines: Lines) -> Prints:
    prints: Prints = {start: partial(_read_list, lines, start, read) for start, read in printed_nodes.find_lists(lines)}
    functions = list(printed_code.find_functions(lines))
    # People paste their own module beside its print, and may call an operator in it.
    for sign in (printed_code.GENERATED, printed_code.CALLS_AN_OPERATOR):
        for function in functions:
            code = lines.stripped[function.start : function.end]
            if any(map(sign.search, code)) or _is_in_program(lines, function):
                prints[function.start] = partial(_read_code, lines, function)
        if prints:
            break
    return prints


def _refuse_fragment(lines: Lines) -> None:
    for number, line in enumerate(lines.stripped):
        if printed_nodes.LISTED.search(line) or (" = torch.ops." in line and printed_code.GENERATED.search(line)):
            raise lines.error(number, "this is a part of a torch.fx graph; its beginning, with the inputs, is missing")
    if "ExportedProgram:" in lines.stripped:
        raise lines.cut_short(len(lines.raw) - 1)


def _is_in_program(lines: Lines, function: printed_code.Function) -> bool:
    return lines.stripped[lines.previous(lines.previous(function.start))].endswith("ExportedProgram:")


def _read_list(lines: Lines, start: int, read: Callable[[Lines, int], FxGraph], _: int) -> Program:
    return to_program(read(lines, start))


def _read_code(lines: Lines, function: printed_code.Function, end: int) -> Program:
    if printed_code.is_stray_subgraph(lines, function):
        raise lines.error(function.start, "this is a subgraph; the print's beginning, with its parent, is missing")
    graph = printed_code.read_function(lines, function)
    signature = read_signature("\n".join(lines.stripped[function.end : end]))
    roles = signature.by_name | dict(zip(graph.inputs, signature.inputs, strict=False))
    if signature.is_whole and len(signature.inputs) not in (0, len(graph.inputs)):
        raise lines.error(function.start, "the signature below does not list the inputs of")
    classes = {"": function.class_name} if function.class_name else read_module_tree(lines, function.start)
    program = to_program(graph, roles, {path: name for path, name in classes.items() if name != "GraphModule"})
    remarks = program.remarks
    if _is_in_program(lines, function) and not signature.is_whole:
        message = "the print ends before its signature does, so a buffer's new value may show as an output"
        remarks = (*remarks, Remark("cut-signature", message))
    return replace(
        program,
        output_roles=_output_roles(program, signature),
        constants={name: signature.constants[at] for at, name in enumerate(graph.inputs) if at in signature.constants},
        ranges=signature.ranges,
        remarks=remarks,
    )


def _output_roles(program: Program, signature: Signature) -> tuple[Role, ...]:
    mutations = {name: role for name, role in signature.by_name.items() if role.kind == "buffer_mutation"}
    by_name = (mutations.pop(out.name, None) if isinstance(out, Ref) else None for out in program.body.outputs)
    roles = [role or Role("user_output") for role in by_name]
    return (*signature.outputs[: len(roles)], *roles[len(signature.outputs) :])
