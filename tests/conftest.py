import os
import signal
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.installed import fill_gaps

# Tests import onnxruntime directly, and it would otherwise report usage over the network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# A crash that graphkit would report as an internal-error finding fails the test.
os.environ["GRAPHKIT_STRICT"] = "1"
# A job that a shell starts in the background ignores Ctrl-C, and the tests that send one would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

fill_gaps()

# `make test-torch` runs them.
collect_ignore = [] if find_spec("torch") else ["pytorch"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpus():
    """The ground-truth corpus, which lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "corpus"
    if not folder.is_dir():
        pytest.skip("there is no ../shared/corpus beside the checkout")
    return folder
