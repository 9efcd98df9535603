"""What graphkit raises when a user's input is the cause, and how it reports a bug of its own."""

import os
import traceback

INTERNAL_ERROR = "internal-error"
_FRAMES_SHOWN = 8


class GraphkitError(Exception):
    """The base of every error that a model, a file or an argument can cause."""


class LoadError(GraphkitError):
    """The source cannot be read as a graph."""

    @classmethod
    def at(cls, line: int, column: int, cause: str) -> "LoadError":
        """A fault in a text; lines and columns count from 1."""
        return cls(f"line {line}, column {column}: {cause}")


class LimitError(GraphkitError):
    """The input is past one of the stated limits."""


class WeightsError(GraphkitError):
    """A tensor's numbers are missing, damaged or no longer what was opened."""


class LoweringError(GraphkitError):
    """A PyTorch or Caffe2 graph cannot be expressed in ONNX."""


def check_flag(name: str, given: object) -> None:
    if not isinstance(given, bool):
        raise GraphkitError(f"{name}= takes True or False, not {given!r}")


def bug_report(task: str, error: Exception) -> str:
    """The message of an `internal-error` finding, with the traceback. With GRAPHKIT_STRICT=1, raises `error` instead.

    For an exception that is no GraphkitError, caught so that the work can go on.
    """
    if os.environ.get("GRAPHKIT_STRICT") == "1":
        raise error
    trace = "".join(traceback.format_exception(error, limit=-_FRAMES_SHOWN)).rstrip()
    return f"graphkit failed while {task} ({type(error).__name__}: {error}). This is a bug in graphkit.\n{trace}"
