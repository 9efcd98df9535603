import numpy as np
import pytest

from graphkit.runtime.inputs import Seeder
from tests.repairs.helpers import analysis_of, parse, run

TABLE = "t = Constant<value = float[3] {1, 2, 3}>() "


def trials(proto, seed=0):
    return next(Seeder(analysis_of(proto), {}, {}, {}).rounds(seed))


@pytest.mark.parametrize(
    ("ports", "body"),
    [
        ("int32[N,50] ids", TABLE + "c = Cast<to = 7>(ids)  f = Flatten(c)  y = Gather(t, f)"),
        ("float[N,M] x, int64[N,M] i", "y = GatherElements<axis = 1>(x, i)"),
        ("float[N,M,3] x, int64[2] s", "y = Reshape(x, s)"),
        ("float[N,1] x, int64[3] s", "y = Expand(x, s)"),
        ("float[2,2] x, int64[1] k", "y, i = TopK(x, k)"),
        ("int64[50] a, int64[50] b", "y = Div(a, b)"),
        ("float[T,N,2] x, int64[N] n", "y = ReverseSequence(x, n)"),
        ("float[?,?] a, float[?,?] b", "y = Add(a, b)"),
        ('float[N] a, float["2*N"] b', "c = Concat<axis = 0>(a, a)  y = Add(c, b)"),
        ("float[1,1,2,2] x, float[4] s", 'y = Resize(x, "", s)'),
    ],
)
def test_every_trial_runs(ports, body):
    proto = parse(f"g ({ports}) => (y) {{ {body} }}")
    for feeds in trials(proto):
        assert run(proto, feeds)[0].size


def test_masks_and_lengths_suit_the_tokens():
    proto = parse("g (int64[N,T] ids, int64[N,T] attention_mask, int64[N] lengths) => (y) { y = Neg(ids) }")
    for feeds in trials(proto):
        mask = feeds["attention_mask"]
        assert mask[:, 0].all()
        assert (np.diff(mask) <= 0).all()
        assert set(feeds["lengths"]) == {mask.shape[1]}


def test_the_seed_decides_the_numbers():
    proto = parse("g (float[N,4] x) => (y) { y = Neg(x) }")
    first, again, other = (trials(proto, seed)[0]["x"] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
