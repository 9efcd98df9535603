"""What reading a torch.export or torch.fx program may have to tell the user."""

from collections.abc import Sequence

from graphkit.errors import LoadError
from graphkit.ir import Remark
from graphkit.messages import listed

REMARKS = {
    "omitted-subgraph": "The print names a subgraph but leaves it out, so the graph cannot be converted.",
    "cut-signature": "The print of an ExportedProgram ends before its signature does.",
    "newer-schema": "The archive's schema is of a later generation than graphkit knows.",
    "fixed-input": "torch.export fixed an input that is no tensor to its example's value. It is no input any more.",
    "omitted-output": "The program returns None, a string or another object that ONNX has no value for.",
}


def choose_program(holder: str, graph: int, count: int, names: Sequence[str] = ()) -> tuple[Remark, ...]:
    """Checks `graph=`, and says what else there is to choose."""
    choices = listed(f"graph={position} is {name!r}" for position, name in enumerate(names))
    if not 0 <= graph < count:
        raise LoadError(f"graph={graph} is out of range: the {holder} holds {count}, numbered from 0")
    message = f"the {holder} holds {count} programs, and this is graph={graph}; "
    return (Remark("several-graphs", message + (choices or f"the last is graph={count - 1}")),) if count > 1 else ()
