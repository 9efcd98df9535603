"""nbval compares text and tables (as text/plain). Pictures vary with Graphviz's version and the fonts."""

from importlib.util import find_spec

# `make test-torch` runs it.
collect_ignore = [] if find_spec("torch") else ["pytorch.ipynb"]


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html", "image/svg+xml")
