"""Where an older onnxruntime has other limits than the release that they were taken from.

Most limits are checks that older releases lack. There the node reads past a buffer or crashes: it is an error all the
same, and trying it would not be safe. The few forms that an older release computes soundly are tried on a sample.
"""

from functools import cache

import onnx

from graphkit.runtime.kernel_table import release_of
from graphkit.runtime.kernels import onnxruntime_module, open_session, refusals

_LIMITS_OF = (1, 32)


@cache
def caveat() -> str:
    """To follow the statement of a limit; empty unless the installed release is older."""
    installed = onnxruntime_module().__version__
    if release_of(onnxruntime_module()) >= _LIMITS_OF:
        return ""
    release = ".".join(map(str, _LIMITS_OF))
    return (
        f". That is as of onnxruntime {release}; the installed {installed} may crash or give undefined results instead"
    )


def computes(sample: str) -> bool:
    return result_of(sample) is not None


@cache
def result_of(sample: str) -> list[float] | None:
    """The `y` of a graph body of our own, in ONNX's text syntax. None if the installed release refuses it."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 19, "own": 1]> g () => (y) {sample}')
    try:
        return list(open_session(model.SerializeToString()).run(None, {})[0].flat)
    except refusals():
        return None
