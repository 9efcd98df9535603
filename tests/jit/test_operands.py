"""No rule drops an argument, and none crashes on one of the wrong kind."""

import dis
import inspect
import os
import random

import pytest

import graphkit as gk
from graphkit.lower import coverage
from graphkit.lower.aten.operands import Ignored
from graphkit.lower.aten.rules import RESULTS
from tests.jit.helpers import codes, printed

ROUNDS = int(os.environ.get("GRAPHKIT_FUZZ_ROUNDS", "60")) // 20
RULES = [rule for rule in coverage() if rule.function in RESULTS]
# The others need blocks, or would make the graph one of onnx:: nodes.
CALLABLE = [rule for rule in RULES if rule.domain != "onnx" and not rule.function.__module__.endswith("control")]
TENSORS = {
    "x": "Float(3, 4)",
    "p": "Float(2, 4, 6, 6)",
    "v": "Float(4)",
    "s": "Float()",
    "k": "Long(3)",
    "m": "Bool(3, 4)",
    "e": "Float(0, *)",
}
OTHERS = {
    "none": "NoneType = prim::Constant()",
    "zero": "int = prim::Constant[value=0]()",
    "one": "int = prim::Constant[value=1]()",
    "minus": "int = prim::Constant[value=-7]()",
    "real": "float = prim::Constant[value=0.5]()",
    "nan": "float = prim::Constant[value=nan]()",
    "text": 'str = prim::Constant[value="ab"]()',
    "ints": "int[] = prim::Constant[value=[1, 2]]()",
    "zeros": "int[] = prim::Constant[value=[0]]()",
    "empty": "int[] = prim::ListConstruct()",
    "tensors": "Tensor[] = prim::ListConstruct(%x, %x)",
    "pair": "(Tensor, int) = prim::TupleConstruct(%x, %one)",
    "table": "Dict(int, Tensor) = prim::DictConstruct(%one, %x)",
}
PORTS = ", ".join([*[f"%{name} : {spelling}" for name, spelling in TENSORS.items()], "%n : int", "%ns : int[]"])


def with_operands(*lines):
    return printed(PORTS, *[f"%{name} : {node}" for name, node in OTHERS.items()], *lines, returns="%x")


def parameters(rule):
    return list(inspect.signature(rule.function).parameters.values())[2:]


def test_every_parameter_is_read_or_marked_as_ignored():
    for rule in {rule.function: rule for rule in RULES}.values():
        code = inspect.unwrap(rule.function).__code__
        loads = [step.argval for step in dis.get_instructions(code) if "LOAD_FAST" in step.opname]
        read = {*code.co_cellvars, *(name for load in loads for name in (load if type(load) is tuple else [load]))}
        unread = [item.name for item in parameters(rule) if item.name not in read and item.annotation != Ignored]
        assert not unread, f"{rule.op} drops {unread}"


def test_an_unknown_attribute_is_refused():
    lines = [f"%y{place} : Tensor = {rule.domain}::{rule.op}[novel=1](%x)" for place, rule in enumerate(CALLABLE)]
    refused = [found for found in gk.load(with_operands(*lines)).diagnose() if "'novel' is not" in found.message]
    assert len(refused) == len(CALLABLE)


@pytest.mark.parametrize(
    "node",
    [
        "floor(%x, %one)",
        "relu6(%x, %one)",
        "clone(%x, %none, %one)",
        "index(%x, %tensors, %x)",
        "gelu(%x, %text)",
        "mse_loss(%x, %x, %minus)",
        "meshgrid(%tensors, %text)",
        "zeros(%ints, %one, %none, %none, %none, %none)",
        "upsample_nearest2d(%p, %ints, %real, %none)",
        "layer_norm(%x, %ints, %none, %none, %real, %one, %one)",
    ],
)
def test_an_argument_that_is_not_understood_is_refused(node):
    assert codes(with_operands(f"%y : Tensor = aten::{node}")) in (["malformed-node"], ["cannot-lower"])


def random_call(rule, rng):
    """Mostly tensors where the rule asks for them, so that the call gets past the binding."""
    named = [item for item in parameters(rule) if item.kind != item.KEYWORD_ONLY]
    least = sum(item.default is item.empty and item.kind != item.VAR_POSITIONAL for item in named)
    most = len(named) + 5 * any(item.kind == item.VAR_POSITIONAL for item in named)
    operands = []
    for place in range(rng.randint(least, most)):
        annotation = str(named[min(place, len(named) - 1)].annotation)
        if "list[" in annotation:
            choices = ["ints", "zeros", "empty", "one", "tensors"]
        elif "Wire" in annotation and "int" not in annotation:
            choices = list(TENSORS)
        else:
            choices = [*OTHERS, "x", "k", "n", "ns"] if "Any" in annotation else ["zero", "one", "minus", "text", "nan"]
        operands.append(f"%{rng.choice(choices)}")
    return f"{rng.choice(['Tensor', 'Tensor', 'int[]', 'int'])} = {rule.domain}::{rule.op}({', '.join(operands)})"


def test_operands_of_any_kind_give_a_result_or_a_refusal():
    rng = random.Random(0)
    for _ in range(ROUNDS):
        # Lists change in place, so each graph holds only a few calls.
        for start in range(0, len(CALLABLE), 40):
            lines = [f"%y{place} : {random_call(rule, rng)}" for place, rule in enumerate(CALLABLE[start : start + 40])]
            assert "internal-error" not in codes(with_operands(*lines))
