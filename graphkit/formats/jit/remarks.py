"""What reading TorchScript IR may have to tell the user."""

from collections.abc import Sequence

from graphkit.ir import Remark, Severity
from graphkit.messages import listed

REMARKS = {
    "several-graphs": "The text holds more than one TorchScript IR graph. `graph=` chooses which one opens.",
    "deduced-opset": "TorchScript IR of onnx:: nodes states no opset, so one was deduced. `opset=` overrides it.",
    "omitted-constant": "TorchScript IR leaves out tensors of more than ten elements. Each became an input.",
    "rounded-constant": "TorchScript IR rounds the numbers of small tensors, so results can differ from PyTorch's.",
    "untyped-constant": "The TorchScript IR gives no type for a constant. It was deduced from its number and use.",
    "assumed-eval": "TorchScript IR lacks a module's `training` flag. It is taken to be False, as after `.eval()`.",
}


def about_values(code: str, message: str, names: Sequence[str], severity: Severity = "note") -> list[Remark]:
    """One remark for all of `names`, which replace `{}` in the message; none if there are none."""
    if not names:
        return []
    return [Remark(code, message.replace("{}", listed(map(repr, names))), severity, tuple(names))]
