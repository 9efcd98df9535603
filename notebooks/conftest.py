"""nbval compares text and tables (as text/plain). Pictures vary with Graphviz's version and the fonts."""


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html", "image/svg+xml")
