import pytest

from graphkit.repairs.operators.operator_names import operator_hint
from graphkit.runtime.schemas import known_operators

SLIPS = {
    "relu": "Relu",
    "Rleu": "Relu",
    "leaky_relu": "LeakyRelu",
    "Sigmod": "Sigmoid",
    "Resshape": "Reshape",
    "BatchNormalisation": "BatchNormalization",
}
OTHER_FUNCTIONS = (
    "Erfc Erfinv Sinc Rsqrt Relu6 RRelu Log2 Log10 Exp2 Atan2 Softmin LogSigmoid BitwiseNand BitwiseNor NotEqual "
    "FloorDiv FloorMod ReduceL3 L2Pool Splice CumMax ReduceAny ReGLU IsFinite HardTanh ScatterAdd IDFT ISTFT Square"
)


@pytest.mark.parametrize(("written", "meant"), SLIPS.items())
def test_a_slip_of_the_pen_gets_a_hint(written, meant):
    assert operator_hint(written, known_operators()[""]) == f"; did you mean {meant!r}?"


def test_no_hint_names_another_function():
    assert [name for name in OTHER_FUNCTIONS.split() if operator_hint(name, known_operators()[""])] == []


def test_no_operator_is_a_slip_for_another():
    for operators in known_operators().values():
        assert [name for name in operators if operator_hint(name, operators - {name})] == []
