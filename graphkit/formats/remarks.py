"""What reading a print may have to tell the user, whatever its format."""

from collections.abc import Sequence

from graphkit.ir import Remark, Severity
from graphkit.messages import listed

REMARKS = {
    "deduced-opset": "A print of ONNX nodes states no opset, so one was deduced. `opset=` overrides it.",
    "omitted-weights": "Weights are left out of a print, or pickled. Each became an input; `weights=` binds them.",
    "omitted-constant": "A print leaves out the numbers of a constant. It became an input.",
    "rounded-constant": "A print rounds the numbers of small tensors, so results can differ from the model's.",
    "untyped-constant": "A print gives no type for a constant. It was deduced from its number and use.",
    "omitted-attribute": "A print leaves out or shortens an attribute, which cannot become an input.",
    "ambiguous-print": "A print can be read in more than one way. The message says which was taken.",
}


def about_values(code: str, message: str, names: Sequence[str], severity: Severity = "note") -> list[Remark]:
    """One remark for all of `names`, which replace `{}` in the message; none if there are none."""
    if not names:
        return []
    return [Remark(code, message.replace("{}", listed(map(repr, names))), severity, tuple(names))]
