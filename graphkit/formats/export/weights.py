"""Gives a program the weights that its source has, and says which stay inputs."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from graphkit.formats.export.program import Program, names_read
from graphkit.ir import Remark, Tensor
from graphkit.messages import listed


def with_weights(program: Program, weights: Mapping[str, Tensor], causes: Mapping[str, str]) -> Program:
    """`causes` says, for each weight that is not among `weights`, why: a clause that follows "the weights"."""
    body, by_cause = program.body, defaultdict(list)
    for name, cause in causes.items():
        by_cause[cause].append(name)
    remarks = [
        Remark("omitted-weights", _unread(program, names, cause), values=tuple(names))
        for cause, names in by_cause.items()
    ]
    # Tied weights are listed under each of their names, and read under one. The others would be counted twice.
    read = {*names_read(body.outputs), *(name for call in body.calls for name in call.reads)}
    stores = {tensor.store for name, tensor in weights.items() if name in read}
    spare = {name for name, tensor in weights.items() if name not in read and tensor.size and tensor.store in stores}
    return replace(
        program,
        body=replace(body, inputs=tuple(name for name in body.inputs if name not in spare)),
        input_roles={name: role for name, role in program.input_roles.items() if name not in spare},
        weights={name: tensor for name, tensor in weights.items() if name not in spare},
        remarks=(*program.remarks, *remarks),
    )


def without_weights(program: Program, cause: str) -> Program:
    return with_weights(program, {}, {name: cause for name, role in program.input_roles.items() if role.is_weight})


def _unread(program: Program, names: list[str], cause: str) -> str:
    are_parameters = all(program.input_roles[name].kind in ("parameter", "attribute") for name in names)
    held = "state_dict" if are_parameters else "program.state_dict | program.constants"
    return (
        f"the weights {cause}, so they are inputs: {listed(map(repr, names), limit=4)}; "
        f"bind them with model.with_weights({held})"
    )
