"""A progress bar in a notebook, which appears only once the work has proved slow and goes when it is done."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from graphkit.display.static_html import text_html

_DELAY = 1.5
_INTERVAL = 0.2


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Gives `progress(done, total)`, which does nothing outside a kernel."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    due = time.monotonic() + _DELAY if hasattr(shell, "kernel") else float("inf")
    output: Any = None

    def progress(done: int, total: int) -> None:
        nonlocal due, output
        if time.monotonic() < due:
            return
        from IPython.display import display

        due = time.monotonic() + _INTERVAL
        # Empty at first, so that a notebook stores the same outputs however long the work took.
        output = output or display({"text/plain": ""}, raw=True, display_id=True)
        bar = f'<progress value="{done}" max="{max(total, 1)}"></progress>'
        output.update({"text/html": f"{text_html(description)} {bar} {done:,} of {total:,}"}, raw=True)

    try:
        yield progress
    finally:
        if output is not None:
            output.update({"text/plain": ""}, raw=True)
