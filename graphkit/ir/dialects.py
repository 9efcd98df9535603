"""Whose operators a graph uses, and the conventions that come with them."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Dialect:
    """A set of operators. Several formats may share one."""

    name: str
    title: str
    # Those of its nodes. Its lowering rules are registered under them.
    domains: tuple[str, ...]
    # The operator, in the first domain, that returns its operand.
    identity: str
    # The package whose modules register its lowering rules. They are imported when a rule is first needed.
    rules: str = ""
    # "module:Class" of a `lower.Builder`, for a dialect with more than tensors: lists, aliases, in-place operators.
    builder: str = ""
    # Whether a node sees only what was written before it. Otherwise a graph that is out of order can still be sorted.
    runs_in_order: bool = False
    # Whether files fill their inputs with dummy data, so that a weight which is given a type becomes an input.
    fills_inputs: bool = False
    # Whether an operator is shown with its domain, as in aten::add.
    shows_domain: bool = True
    # Whether a node's attributes are the arguments that its author wrote, and so all worth showing.
    attributes_are_arguments: bool = False
    # Whether a subgraph captures nothing: its node's last operands are its last inputs.
    passes_captures: bool = False


ONNX = Dialect("onnx", "ONNX", ("",), "Identity", rules="graphkit.lower.retired")
