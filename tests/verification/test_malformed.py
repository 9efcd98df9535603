"""Whatever loads can be compared, verified, tried and edited: a result or a GraphkitError."""

from contextlib import suppress

import pytest

import graphkit as gk
from tests.repairs.test_malformed_models import damaged_model


def exercise(seed):
    healthy, damaged = gk.load(damaged_model(seed, 0)), gk.load(damaged_model(seed, 1 + seed % 5))
    for pair in ((healthy, damaged), (damaged, damaged.fix())):
        comparison = gk.compare(*pair)
        assert len(comparison.table()) >= len(pair[1].values())
        assert set(comparison.nodes().status) <= {"added", "removed", "changed"}
        assert comparison.summary()
        result = gk.verify(*pair, timeout=20)
        # Only an operator that raises is a reason; an error in our own code must not pass for one.
        assert "it ended with" not in result.reason
    damaged.diagnose(runtime=True)
    names, rows = list(damaged.values().name), len(damaged.nodes())
    first, second = names[seed % len(names)], names[seed * 7 % len(names)]
    for edit in (
        lambda: damaged.rename(first, "renamed"),
        lambda: damaged.expose(first, second),
        lambda: damaged.bypass(seed % max(rows, 1)),
        lambda: damaged.extract([first], [second]),
        lambda: damaged.set_attribute(seed % max(rows, 1), "axis", 1),
    ):
        with suppress(gk.GraphkitError):
            edited = edit()
            assert gk.compare(damaged, edited).summary()
            edited.to_onnx()


@pytest.mark.parametrize("seed", range(25))
def test_a_damaged_model(seed):
    exercise(seed)
