import numpy as np

import graphkit as gk
from tests.repairs.helpers import parse
from tests.repairs.versions.helpers import seeded


def constant(name, array):
    array = np.asarray(array)
    kind = {"f": "float", "i": "int64", "b": "bool"}[array.dtype.kind]
    numbers = ",".join(f"{x:.3f}" if kind == "float" else str(int(x)) for x in array.ravel())
    return f"{kind}{list(array.shape) or ''} {name} = {{{numbers}}}"


def weight(name, *shape):
    return constant(name, seeded(*shape))


def ints(**lists):
    return ", ".join(constant(name, sizes) for name, sizes in lists.items())


def model(inputs, constants, body, after="", opset=17):
    proto = parse(f"g ({inputs}) => (float[] y) {constants and f'<{constants}>'} {{ {body} }} {after}", opset)
    proto.opset_import.add(domain="local", version=1)
    return proto


def problems(opened):
    return [found for found in gk.load(opened).diagnose() if found.severity != "note"]


def errors(opened):
    return [found for found in problems(opened) if found.severity == "error"]


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)
