"""Every small change to an example: one attribute's value, one operand's shape, or one constant's first number."""

import numpy as np

from graphkit.runtime.kernels import runtime_schema
from tests.repairs.kernel_limits.examples import Fed, as_array

_SCALARS = {"INT": (-1, 0, 1, 2, 3, 77), "FLOAT": (-1.0, 0.0), "STRING": ("bogus", "")}
_CHOICES = {
    "activations": [["Affine"], ["Softsign"], ["Relu"], ["Tanh", "Relu"], ["LeakyRelu", "Elu"]],
    "auto_pad": ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "SAME"],
    "direction": ["reverse", "bidirectional", "RIGHT"],
    "mode": ["linear", "bilinear", "cubic", "nearest", "edge", "wrap", "reflect", "CRD", "MAX", "circular", "IDF"],
    "reduction": ["add", "sum", "max"],
}


def _lists(items):
    if len(items) > 1:
        yield items[1:]
    yield [*items, items[-1]]
    odd = {int: (-1, 0, 2, 77), float: (), str: ("bogus", str(items[0]).swapcase())}[type(items[0])]
    yield from ([item, *items[1:]] for item in odd)


def _shapes(shape):
    grown = [(*shape[:axis], size, *shape[axis + 1 :]) for axis, old in enumerate(shape) for size in (old + 1, 1)]
    return [one for one in dict.fromkeys([(), (1,), (2,), (1, *shape), (*shape, 1), shape[1:], *grown]) if one != shape]


def variants(example):
    """Each with a label that says what was changed."""
    for name, formal in sorted(runtime_schema(example.domain, example.op, example.opset).attributes.items()):
        old = example.attributes.get(name)
        values = list(_lists(old) if isinstance(old, list) else _SCALARS.get(formal.type.name, ()))
        values += _CHOICES.get(name, [])
        for value in values + [None] * (old is not None):
            yield f"{name}={value!r}", example.but(**{name: value})
    for place, operand in enumerate(example.operands):
        if operand is None:
            continue
        fed = isinstance(operand, Fed)
        old = operand if fed else as_array(operand)
        for shape in _shapes(old.shape):
            new = Fed(shape, old.dtype) if fed else np.resize(old, shape)
            yield f"{place}:{list(shape)}", example.but({place: new})
        if old.dtype == "int64" and not fed:
            yield f"{place}:int32", example.but({place: old.astype("int32")})
        if not fed and old.size <= 8 and old.dtype.kind in "if" and (old is not operand or old.dtype.kind == "i"):
            for at in {0, old.size - 1}:
                for number in (-77, -1, 0, 77):
                    new = old.copy()
                    new.flat[at] = number
                    yield f"{place}@{at}={number}", example.but({place: new})
