"""The reference evaluator, which also runs models that other runtimes refuse, and shows values inside subgraphs."""

from collections.abc import Callable, Sequence
from pathlib import Path

from graphkit.runtime.base import Feeds, Probe, Run, Runtime


def _load(path: Path, probes: Sequence[Probe], optimize: bool) -> Callable[[Feeds], Run]:
    from graphkit.runtime.reference.evaluation import Evaluator

    return Evaluator(path, probes).run


RUNTIME = Runtime("reference", _load)
