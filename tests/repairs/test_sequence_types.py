import numpy as np
import pytest

from graphkit.repairs import fix
from tests.repairs.helpers import analysis_of, assert_gives, errors, parse, repaired, runtime_refuses

IDS = np.int64([2**53 + 1, -4])


@pytest.mark.parametrize("attribute", ["", "<dtype = 1>"])
def test_an_empty_sequence_takes_the_type_of_what_is_inserted(attribute):
    model = parse(f"""g (int64[2] x) => (int64[2] y) {{
        none = SequenceEmpty{attribute}() one = SequenceInsert(none, x)
        all = ConcatFromSequence<axis = 0>(one) y = Sub(all, x) }}""")
    assert runtime_refuses(model)
    assert [found.code for found in errors(model)] == ["sequence-dtype"]
    assert_gives(repaired(model), {"x": IDS}, IDS * 0)


@pytest.mark.parametrize("carried", ["float", "int64"])
def test_a_sequence_that_a_loop_fills(carried):
    model = parse(f"""g (int64[2] x) => (int64[4] y) <int64 n = {{2}}> {{
        none = SequenceEmpty()
        full = Loop(n, , none) <body = b (int64 i, bool c, seq({carried}[]) s) => (bool d, seq({carried}[]) t) {{
            d = Identity(c) t = SequenceInsert(s, x) }}>
        y = ConcatFromSequence<axis = 0>(full) }}""")
    assert runtime_refuses(model)
    assert_gives(repaired(model), {"x": IDS}, np.tile(IDS, 2))


def test_a_narrower_tensor_is_cast_to_the_sequences_type():
    model = parse("""g (int64[2] x, int32[1] z) => (int64[3] y) {
        one = SequenceConstruct(x) two = SequenceInsert(one, z) y = ConcatFromSequence<axis = 0>(two) }""")
    assert runtime_refuses(model)
    assert_gives(repaired(model), {"x": IDS, "z": np.int32([7])}, np.append(IDS, 7))


def test_tensors_that_no_sequence_holds_exactly_are_left_as_an_error():
    model = parse("""g (int64[2] x, float[1] z) => (int64[3] y) {
        none = SequenceEmpty() one = SequenceInsert(none, x) two = SequenceInsert(one, z)
        y = ConcatFromSequence<axis = 0>(two) }""")
    assert runtime_refuses(model)
    assert [found.code for found in errors(model)] == ["sequence-dtype"]
    assert fix(analysis_of(model)).changes == ()


def test_declaring_an_output_does_not_undo_the_correction_of_its_type():
    model = parse("""g (float[2] x) => (seq(float[]) y) <int64 n = {2}> {
        y = Loop(n, , x) <body = b (int64 i, bool c, seq(float[]) s) => (bool d, seq(float[]) t) {
            d = Identity(c) t = SequenceInsert(s, x) }> }""")
    assert runtime_refuses(model)
    changes = fix(analysis_of(model)).changes
    assert len(changes) == len(set(changes))
