"""A progress bar that appears only once the work has proved slow, and goes when it is done."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeAlias

from graphkit.display.static_html import text_html

Progress: TypeAlias = Callable[[int, int], None]

_DELAY = 1.5
_INTERVAL = 0.2


def progress_bar(description: str) -> AbstractContextManager[Progress]:
    """Gives `progress(done, total)`. It shows in a notebook or on a terminal, and never in a pipe."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return (_in_notebook if hasattr(shell, "kernel") else _on_terminal)(description)


@contextmanager
def _on_terminal(description: str) -> Iterator[Progress]:
    from tqdm import tqdm

    with tqdm(desc=description, delay=_DELAY, leave=False, disable=None, unit="") as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield progress


@contextmanager
def _in_notebook(description: str) -> Iterator[Progress]:
    """Not tqdm's widget, which a saved notebook would keep as a dead output whenever the work was slow."""
    from IPython.display import display

    due = time.monotonic() + _DELAY
    output: Any = None

    def progress(done: int, total: int) -> None:
        nonlocal due, output
        if time.monotonic() >= due:
            due = time.monotonic() + _INTERVAL
            output = output or display({}, raw=True, display_id=True)
            bar = f'<progress value="{done}" max="{max(total, 1)}"></progress>'
            output.update({"text/html": f"{text_html(description)} {bar} {done / max(total, 1):.0%}"}, raw=True)

    try:
        yield progress
    finally:
        if output is not None:
            output.update({}, raw=True)
