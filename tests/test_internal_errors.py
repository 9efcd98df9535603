"""A bug planted in a repair, a check, a shape rule or a lowering is a visible finding, and raises when strict."""

from dataclasses import replace

import pytest

import graphkit as gk
import graphkit.repairs
from graphkit.infer.registry import RULES
from graphkit.lower import find_rule
from graphkit.lower import registry as lowerings
from graphkit.rewrite import registry

RELU = '<ir_version: 8, opset_import: ["": 17]> g (float[2] x) => (float[2] z) { y = Relu(x) z = Neg(y) }'
PRINT = "graph(%x : Float(3)):\n  %y : Tensor = aten::relu(%x)\n  return (%y)"


def planted(*arguments, **options):
    raise AttributeError("planted")


def in_repair(monkeypatch):
    model = gk.example("classifier")
    name = next(found.fix for found in model.diagnose() if found.fix)
    monkeypatch.setitem(registry.PASSES, name, replace(registry.PASSES[name], run=planted))
    return model.fix()


def in_node_check(monkeypatch):
    monkeypatch.setitem(registry.NODE_CHECKS, "Relu", [planted])
    return gk.load(RELU)


def in_document_check(monkeypatch):
    monkeypatch.setattr(registry, "DOCUMENT_CHECKS", [*registry.DOCUMENT_CHECKS, planted])
    return gk.load(RELU)


def in_shape_rule(monkeypatch, source=RELU):
    monkeypatch.setitem(RULES, ("", "Relu"), replace(RULES["", "Relu"], function=planted))
    return gk.load(source)


def in_shape_rule_of_a_print(monkeypatch):
    return in_shape_rule(monkeypatch, PRINT)


def in_lowering(monkeypatch):
    broken = replace(find_rule("aten", "relu"), function=lambda b, node, x: planted())
    monkeypatch.setitem(lowerings._rules, ("aten", "relu"), broken)
    return gk.load(PRINT)


PLACES = [in_repair, in_node_check, in_document_check, in_shape_rule, in_shape_rule_of_a_print, in_lowering]


@pytest.mark.parametrize("plant", PLACES)
def test_a_bug_is_a_finding_with_its_traceback(plant, monkeypatch):
    monkeypatch.delenv("GRAPHKIT_STRICT")
    findings = plant(monkeypatch).diagnose()
    (bug,) = [found for found in findings if found.code == "internal-error"]
    assert "AttributeError: planted" in bug.message and "Traceback" in bug.message and "in planted" in bug.message
    assert "malformed-node" not in {found.code for found in findings}


@pytest.mark.parametrize("plant", PLACES)
def test_a_bug_raises_in_the_tests(plant, monkeypatch):
    with pytest.raises(AttributeError, match="planted"):
        plant(monkeypatch).diagnose()


def test_fix_goes_on_past_a_bug_and_forgets_it_once_it_is_gone(monkeypatch):
    monkeypatch.delenv("GRAPHKIT_STRICT")
    with monkeypatch.context() as patched:
        partly = in_repair(patched)
    assert partly.changes
    assert len(partly.fix().diagnose()) == 0
