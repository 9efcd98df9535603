"""Expressions against Python's own integers."""

import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphkit.ir import Expr, dims, symbol
from graphkit.ir.dims import dim_param, fresh_symbol, maximum, minimum, parse_size, provably_differ, substitute
from graphkit.ir.expr import stretch

a, b, k = symbol("a"), symbol("b"), fresh_symbol("k")

formulas = st.recursive(
    st.sampled_from(["a", "b", "k"]) | st.integers(-6, 6).map(lambda number: f"({number})"),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner)
        | st.builds(
            "({} {} {})".format, inner, st.sampled_from(["//", "%"]), st.sampled_from([2, 3, 4, -2, "a", "(b + 1)"])
        )
        | st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner)
    ),
    max_leaves=10,
)


@settings(max_examples=200)
@given(formulas)
def test_simplifying_keeps_the_value(formula):
    size = parse_size(formula, {"a": a, "b": b, "k": k})
    if size is None:
        return  # Too large to follow.
    for values in ({"a": x, "b": y, "k": z} for x in (1, 2, 7) for y in (1, 4, 9) for z in (0, 1, 5)):
        expected = eval(formula, {}, values)
        assert eval(str(size), {}, values) == substitute(size, values) == expected
        assert dims.lowest(size) <= expected <= dims.highest(size)
        assert expected != 3 or not provably_differ(size, 3)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("(a - 1)//2 + 1", "(a + 1)//2"),
        ("-(-a//4)", "(a + 3)//4"),
        ("a//2//3", "a//6"),
        ("((a + 1)//2 + 1)//2", "(a + 3)//4"),
        ("(a + 1)*(b + 2)*6//(2*b + 4)", "3*a + 3"),
        ("a*b*384//(12*b)", "32*a"),
        ("2*(a//2) + a % 2", "a"),
        ("max(min(a, 512), a)", "a"),
        ("min(a//2, a)", "a//2"),
        ("max(a*b, a)", "a*b"),
        ("min(min(a, 9), b, 4)", "min(a, b, 4)"),
    ],
)
def test_equal_sizes_print_alike(left, right):
    assert str(parse_size(left)) == right


def test_broadcasting_a_size_that_may_be_zero():
    size = stretch(a, k)
    for first, second, expected in [(1, 0, 0), (1, 5, 5), (5, 1, 5), (5, 5, 5)]:
        assert eval(str(size), {}, {"a": first, "k": second}) == expected
    assert stretch(size, k) == size


@pytest.mark.parametrize("name", ["batch size", "?", "a+b", "3d", "class", "min", "größe", "ﬁ", "\ud800", "x:0"])
def test_an_odd_name_is_kept_for_files_and_printed_as_an_identifier(name):
    size = symbol(name)
    assert dim_param(size) == name
    assert eval(str(2 * size + 1), {}, {str(size): 4}) == 9
    assert str(size) != str(symbol(name + " "))


def test_an_expression_survives_pickling():
    size = minimum(a * b // 3, maximum(k, 2)) + 1
    assert pickle.loads(pickle.dumps(size)) == size
    assert repr(size) == str(size)


def test_growth_stops_at_the_limit():
    size = a + b + k + 1
    for _ in range(8):
        size = dims.mul(size, size)
    assert size is None
    assert isinstance(dims.product([a, b, 4]), Expr)


def test_padding_to_a_multiple_prints_as_rounding_up():
    assert str(parse_size("n + (4 - n % 4) % 4")) == "4*((n + 3)//4)"
