"""Which of a module's arguments and results each port of its export stands for. None of this needs torch."""

import inspect
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

from graphkit import GraphkitError
from graphkit.ir import Fact
from graphkit.pytorch.calls import Interface
from graphkit.pytorch.leaves import leaves
from graphkit.pytorch.matching import match_outputs

A, B, C = np.random.default_rng(0).normal(size=(3, 2, 4)).astype("float32")
IDS = np.arange(8).reshape(2, 4)


def interface(forward, *floats, **others):
    ports = dict.fromkeys(floats, Fact("float32", (2, 4))) | others
    return Interface(inspect.signature(forward), ports)


def fed(interface, inputs):
    """For each call of the likeliest reading, each way to feed the export, as the names of the leaves."""
    return [
        [{port: interface.leaves(call)[place].name for port, place in way.items()} for way in interface.feedings(call)]
        for call in interface.readings(inputs)[0]
    ]


def cache(*layers):
    return SimpleNamespace(layers=[SimpleNamespace(keys=k, values=v, length=2) for k, v in layers], _spare=C)


def test_leaves_are_found_in_every_container():
    loop = SimpleNamespace()
    loop.again = loop
    returned = {"pair": namedtuple("Pair", "low high")(A, [None, B]), "count": 3, "text": "a", "loop": loop}
    found = list(leaves(returned | {"cache": cache((A, B))}))
    assert [leaf.name for leaf in found if not leaf.is_state] == ["pair.low", "pair.high.1", "count"]
    assert [leaf.name for leaf in found if leaf.is_state] == ["cache.layers.0.keys", "cache.layers.0.values"]


def test_names_come_before_order():
    assert fed(interface(lambda x, y: 0, "y", "x.1"), (A, B)) == [[{"y": "y", "x.1": "x"}]]
    assert fed(interface(lambda batch: 0, "batch_b", "a"), {"a": A, "b": B}) == [
        [{"batch_b": "batch.b", "a": "batch.a"}]
    ]


def test_a_dropped_argument_leaves_the_ways_that_keep_order_and_type():
    dropping = interface(lambda x, ids, y, z: 0, "p", "q")
    assert fed(dropping, (A, IDS, B, C)) == [[{"p": "x", "q": "y"}, {"p": "x", "q": "z"}, {"p": "y", "q": "z"}]]


def test_a_default_may_have_become_an_input():
    assert fed(interface(lambda x, scale=2.0: 0, "p", q=Fact("float64", ())), A) == [[{"p": "x", "q": "scale"}]]


def test_a_list_is_sets_or_arguments_or_one_argument():
    assert len(fed(interface(lambda x, y=None: 0, "p"), [A, B])) == 2
    assert fed(interface(lambda x, y=None: 0, "p", "q"), [A, B]) == [[{"p": "x", "q": "y"}]]
    assert fed(interface(lambda xs: 0, "p", "q"), [A, B]) == [[{"p": "xs.0", "q": "xs.1"}]]


def test_a_list_in_the_exports_order_skips_a_parameter_that_it_lacks():
    (call,) = interface(lambda x, mask=None, kinds=None: 0, "x", "kinds").readings([A, B])[0]
    assert list(call.kwargs) == ["x", "kinds"] and call.kwargs["kinds"] is B


def test_seeded_inputs_are_not_handed_out_by_a_guess():
    assert interface(lambda x, y: 0, "p", "q").from_feeds({"p": A, "q": B}).ports == {"x": "p", "y": "q"}
    assert interface(lambda x, y, z: 0, "p", "q").from_feeds({"p": A, "q": B}) is None
    assert interface(lambda x, y=None, z=None: 0, "p", "q").from_feeds({"p": A, "q": B}) is None


def test_inputs_that_suit_neither_side_are_refused():
    with pytest.raises(GraphkitError, match=r"forward\(x, y\).*'z'"):
        interface(lambda x, y: 0, "x", "y").readings({"x": A, "y": B, "z": C})
    with pytest.raises(GraphkitError, match=r"the export takes 'p' .* but inputs= holds 'x' \[2, 4\]"):
        interface(lambda x, y=None: 0, "p", "q").readings(A)


def test_numbers_never_reorder_outputs():
    assert match_outputs({"p": B, "q": A}, list(leaves((A, B)))) == {"p": 0, "q": 1}
    assert match_outputs({"p": C, "q": A}, list(leaves((A, B, C)))) != {"p": 2, "q": 0}


def test_numbers_tell_which_output_was_left_out():
    assert match_outputs({"p": A, "q": C}, list(leaves((A, B, C)))) == {"p": 0, "q": 2}
    assert match_outputs({"p": A.T}, list(leaves((A, B)))) == {}


def test_a_cache_is_exported_by_layer_or_by_kind():
    returned = list(leaves(cache((A, B), (C, -A))))
    assert list(match_outputs({"p": A, "q": B, "r": C, "s": -A}, returned).values()) == [0, 1, 2, 3]
    assert list(match_outputs({"p": A, "q": C, "r": B, "s": -A}, returned).values()) == [0, 2, 1, 3]
