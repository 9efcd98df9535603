"""What graphkit raises when a user's input is the cause."""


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
    """A JIT or Caffe2 graph cannot be expressed in ONNX."""
