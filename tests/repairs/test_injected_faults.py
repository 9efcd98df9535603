"""Each fault, put into random valid models, is found and repaired; onnxruntime on the unbroken model is the oracle."""

import numpy as np
import pytest

from graphkit.formats.onnx import to_proto
from graphkit.repairs import apply_pass, diagnose, fix
from tests.repairs import injections
from tests.repairs.helpers import analysis_of, assert_gives, codes, errors, findings, repaired, run, runtime_refuses
from tests.repairs.injections import REPAIRABLE, nodes_of
from tests.repairs.random_graphs import random_inputs, random_model

SEEDS = range(9)


def model_for(seed, *faults):
    if injections.newer_dtype in faults:
        return random_model(seed, opset=9 + seed % 2)
    return random_model(seed, opset=(11, 13, 17, 21)[seed % 4], functions=seed % 3 == 0)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_valid_model_has_no_finding_and_is_left_alone(seed):
    analysis = analysis_of(model_for(seed))
    assert diagnose(analysis) == []
    assert fix(analysis).analysis is analysis


@pytest.mark.parametrize("fault", REPAIRABLE, ids=lambda fault: fault.__name__)
def test_a_fault_is_found_alone_and_repaired_by_the_pass_that_it_names(fault):
    injected = 0
    for seed in SEEDS:
        model = model_for(seed, fault)
        feeds = random_inputs(model, seed)
        expected = run(model, feeds)
        if not fault(model, np.random.default_rng(seed)):
            continue
        injected += 1
        found = findings(model)
        assert {one.code for one in found} == {REPAIRABLE[fault]}, seed
        assert bool(errors(model)) == runtime_refuses(model), seed
        (name,) = {one.fix for one in found}
        assert_gives(to_proto(apply_pass(analysis_of(model), name).analysis.document), feeds, *expected, rtol=1e-3)
        assert_gives(repaired(model), feeds, *expected, rtol=1e-3)
    assert injected >= 3


@pytest.mark.parametrize("seed", range(20))
def test_several_faults_at_once_are_repaired_the_same_way_every_time(seed):
    random = np.random.default_rng(seed)
    # In the order of the table, where no fault undoes what a later one looks for.
    faults = [fault for fault in REPAIRABLE if random.random() < 0.3]
    if injections.unsorted in faults:
        faults = [fault for fault in faults if fault not in (injections.shadowed, injections.written_twice)]
    if injections.double_constants in faults:
        # With its output declared as float64 too, the model may well be meant to compute in it.
        faults = [fault for fault in faults if fault is not injections.wrong_declarations]
    model = model_for(seed, *faults)
    feeds = random_inputs(model, seed)
    expected = run(model, feeds)
    for fault in faults:
        fault(model, random)
    fixed = repaired(model)
    assert_gives(fixed, feeds, *expected, rtol=1e-3)
    assert codes(fixed) == []
    assert to_proto(fix(analysis_of(model)).analysis.document) == fixed


@pytest.mark.parametrize("seed", SEEDS)
def test_a_half_done_conversion_gives_what_the_whole_one_does(seed):
    whole, broken = random_model(seed), random_model(seed)
    names = [*injections.tensors_of(broken), *(node.output[0] for _, node in nodes_of(broken, "Cast"))]
    injections.to_half(whole)
    injections.to_half(broken, left_alone=injections.some(np.random.default_rng(seed), names))
    feeds = {name: array.astype(np.float16) for name, array in random_inputs(whole, seed).items()}
    assert bool(errors(broken)) == runtime_refuses(broken)
    assert_gives(repaired(broken), feeds, *run(whole, feeds), rtol=5e-2)


def dangling(model, node):
    node.input[0] += "_typo"


def cycle(model, node):
    node.input[0] = node.output[0]


def unknown_operator(model, node):
    node.op_type += "Plus"


def surplus_input(model, node):
    node.input.extend(node.input[:1] * 3)


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (dangling, "undefined-value"),
        (cycle, "cycle"),
        (unknown_operator, "unknown-operator"),
        (surplus_input, "operand-count"),
    ],
)
def test_a_fault_beyond_repair_is_one_error_at_its_node_and_stays(fault, code):
    for seed in SEEDS:
        model = model_for(seed)
        candidates = nodes_of(model, "Add", "Mul", "Tanh", "MatMul")
        _, node = candidates[np.random.default_rng(seed).integers(len(candidates))]
        fault(model, node)
        assert runtime_refuses(model)
        assert [(one.code, one.nodes[0]) for one in errors(model)] == [(code, node.name)], seed
        assert code in {one.code for one in diagnose(fix(analysis_of(model)).analysis)}
