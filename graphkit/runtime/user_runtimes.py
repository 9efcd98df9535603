"""A user's function as a runtime. It may exist only in a notebook, so it goes to the worker process by value."""

import pickle
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx

from graphkit.errors import GraphkitError, LimitError
from graphkit.messages import counted, listed
from graphkit.runtime.base import Feeds, Runtime
from graphkit.runtime.instrumenting import Instrumented, LoadedModel

UserLoader: TypeAlias = Callable[[str], Callable[[dict[str, Any]], Any]]


def as_runtime(name: str, load: UserLoader) -> Runtime:
    """With what the function refers to as that is now."""
    import cloudpickle

    try:
        pickled = cloudpickle.dumps(load)
    except Exception as error:  # Pickling runs the user's code.
        raise GraphkitError(
            f"the runtime {name!r} cannot be sent to the worker process ({_message(error)}); "
            "make sessions, devices and locks inside its function"
        ) from error
    return Runtime(name, Instrumented(_Opener(name, pickled, tuple(sys.path)), _message, guards_loops=False))


@dataclass(frozen=True, slots=True)
class _Opener:
    name: str
    pickled: bytes
    search_path: tuple[str, ...]

    def __call__(self, path: Path, optimize: bool) -> LoadedModel:
        ports = onnx.load(path, load_external_data=False).graph.output
        outputs = [(port.name, port.type.WhichOneof("value") in (None, "tensor_type")) for port in ports]
        session = _unpickled(self)(str(path))
        if not callable(session):
            raise LimitError(f"the runtime {self.name!r} must give a function that runs the model, not {session!r}")

        def run(feeds: Feeds) -> list[Any]:
            # Copies both ways: a runtime may work in place, or reuse its buffers.
            results = self._in_order(session({name: _own(item) for name, item in feeds.items()}), outputs)
            return [_result(item, may_be_tensor) for item, (_, may_be_tensor) in zip(results, outputs, strict=True)]

        return run

    def _in_order(self, results: Any, outputs: list[tuple[str, bool]]) -> list[Any]:
        if isinstance(results, Mapping):
            if missing := [repr(name) for name, _ in outputs if name not in results]:
                raise GraphkitError(f"it gave no output {listed(missing)}")
            return [results[name] for name, _ in outputs]
        found = list(results) if isinstance(results, list | tuple) else [] if results is None else [results]
        if len(found) != len(outputs):
            raise GraphkitError(f"it gave {counted(len(found), 'output')}, and the model has {len(outputs)}")
        return found


@lru_cache(maxsize=4)
def _unpickled(opener: _Opener) -> Any:
    sys.path += [entry for entry in opener.search_path if entry not in sys.path]
    try:
        return pickle.loads(opener.pickled)
    except Exception as error:  # Unpickling runs the user's code.
        raise LimitError(f"the runtime {opener.name!r} cannot be set up in the worker: {_message(error)}") from error


def _own(item: Any) -> Any:
    return item.copy() if isinstance(item, np.ndarray) else item


def _result(item: Any, may_be_tensor: bool) -> Any:
    """Another library's tensor becomes NumPy's."""
    if isinstance(item, list):
        return [_result(part, may_be_tensor) for part in item]
    return np.asarray(item).copy() if hasattr(item, "__array__") or (may_be_tensor and np.isscalar(item)) else item


def _message(error: Exception) -> str:
    text = " ".join(str(error).split())[:2000]
    return text if isinstance(error, GraphkitError) else f"{type(error).__name__}: {text}".removesuffix(": ")
