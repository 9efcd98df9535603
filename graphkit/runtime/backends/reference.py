"""The reference evaluator, which also runs models that other runtimes refuse, and shows values inside subgraphs."""

from graphkit.runtime.base import Runtime
from graphkit.runtime.reference.evaluation import Evaluator

RUNTIME = Runtime("reference", Evaluator)
