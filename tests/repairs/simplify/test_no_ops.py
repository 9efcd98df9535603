from tests.repairs.simplify.helpers import ops, rules_of, simplified


def test_identities_go_and_the_output_keeps_its_name():
    simple = simplified(
        "g (float[n] x) => (float[n] y) { a = Identity(x) b = Relu(a) c = Identity(b) y = Identity(c) }"
    )
    assert ops(simple) == ["Relu"]
    assert rules_of(simple) == {"drop_identity"}


def test_an_input_that_is_returned_keeps_its_identity():
    assert ops(simplified("g (float[n] x) => (float[n] y) { a = Identity(x) y = Identity(a) }")) == ["Identity"]
