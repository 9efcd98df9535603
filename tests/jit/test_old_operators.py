"""Operators that only old releases, the optimiser or autograd print, against NumPy; and that no rule goes untested."""

import re

import numpy as np
import pytest

import graphkit as gk
from graphkit.lower import coverage
from graphkit.lower.aten.rules import RESULTS
from graphkit.ops.aten import base_name
from tests.aten.cases import exported_operators
from tests.jit.cases import recording
from tests.jit.helpers import assert_same, printed, run

x, y = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("float32")
PORTS = "%x : Float(3, 4), %y : Float(3, 4)"
ZERO = "%zero : Tensor = prim::AutogradZero()"
SIZES = "%sizes : int[] = aten::size(%x)"
PRINTS = [
    ([ZERO, "%z : Tensor = prim::AutogradAdd(%zero, %y)"], y),
    (["%z : Tensor = prim::AutogradAdd(%x, %y)"], x + y),
    ([ZERO, "%z : Tensor = prim::ReplaceIfUndef(%zero, %y)"], y),
    (['%z : Tensor = prim::GradOf[name="neg"](%x)', "block0():", "%a : Tensor = aten::neg(%x)", "-> (%a)"], -x),
    (["%z : Tensor, %ok : bool = prim::TypeCheck[types=[Float(3, 4)]](%x)"], x),
    (["%z : Tensor = prim::profile[profiled_type=Float(3, 4), seen_none=0](%y)"], y),
    (["%z : Tensor = prim::FusedConcat[dim=1](%x, %y)"], np.hstack([x, y])),
    (["%a : Tensor, %z : Tensor = prim::ConstantChunk[chunks=2, dim=1](%x)"], x[:, 2:]),
    (
        [
            "%all : (Tensor, Tensor) = prim::TupleConstruct(%x, %y)",
            "%rest : (Tensor) = prim::TupleSlice[beg=1, end=2](%all)",
            "%z : Tensor = prim::TupleIndex[index=0](%rest)",
        ],
        y,
    ),
    (
        [
            SIZES,
            "%wanted : int[] = prim::Constant[value=[4, 3]]()",
            "%shape : int[] = aten::list_with_default(%wanted, %sizes)",
            "%z : Tensor = aten::view(%x, %shape)",
        ],
        x.reshape(4, 3),
    ),
    (
        [
            "%two : int = prim::Constant[value=2]()",
            "%nine : int = prim::Constant[value=9]()",
            "%count : int = aten::__range_length(%two, %nine, %two)",
            "%z : Tensor = aten::mul(%x, %count)",
        ],
        x * len(range(2, 9, 2)),
    ),
    (
        [
            '%form : str = prim::Constant[value="{}.5"]()',
            "%rank : int = aten::dim(%x)",
            "%text : str = aten::format(%form, %rank)",
            "%number : float = aten::Float(%text)",
            "%z : Tensor = aten::mul(%x, %number)",
        ],
        x * 2.5,
    ),
    (["%is : bool = prim::isinstance[types=[int, Tensor]](%x)", "%z : Tensor = aten::mul(%x, %is)"], x),
    (["%a : Tensor = aten::t(%y)", "%b : Tensor = Transpose[perm=[1, 0]](%a)", "%z : Tensor = Sub(%x, %b)"], x - y),
    (["%a : Tensor, %b : Tensor = Split[split=[1, 3], axis=1](%x)", "%z : Tensor = aten::neg(%b)"], -x[:, 1:]),
    (["%a : Tensor = aten::select[dim=1, index=0](%x)", "%z : Tensor = FC(%x, %y, %a)"], x @ y.T + x[:, 0]),
    (["%a : Tensor = aten::neg(%y)", "%z : Tensor = Concat[axis=0](%x, %a)"], np.vstack([x, -y])),
    (
        ["%a : Tensor = aten::select[dim=1, index=0](%x)", "%z : Tensor = Gemm[alpha=2, transB=1](%x, %y, %a)"],
        2 * x @ y.T + x[:, 0],
    ),
]


@pytest.mark.parametrize(("lines", "expected"), PRINTS)
def test_operators(lines, expected):
    assert_same(run(gk.load(printed(PORTS, *lines, returns="%z")), [x, y]), [expected])


def test_every_rule_is_in_some_comparison():
    """Branches count only in the project's own scripts: most of those that torch's functions bring are never taken."""
    lines = [line for case, _ in PRINTS for line in case]
    for name, entry in recording().items():
        if not name.startswith(('["refused', '["exports')):
            lines += [line for line in entry["print"].splitlines() if name.startswith('["scripts') or line[2:3] != " "]
    calls = {call for line in lines for call in re.findall(r"= (?:(\w+)::)?(\w+?)(?:_\d+)?[\[(]", line)}
    reached = {(domain or "onnx", name) for domain, op in calls for name in (op, base_name(op))}
    reached |= {(domain, name) for domain, op in exported_operators() for name in (op, base_name(op))}
    rules = [rule for rule in coverage() if rule.function in RESULTS]
    tested = {rule.function for rule in rules if (rule.domain, rule.op) in reached}
    assert not {rule.function.__name__ for rule in rules if rule.function not in tested}
