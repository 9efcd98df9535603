"""Writes docs/operators.md from the lowering registry: python -m tests.lower.operators_page"""

import textwrap
from pathlib import Path

from graphkit.lower import LOWERED_OPSET, coverage

PAGE = Path(__file__).resolve().parents[2] / "docs" / "operators.md"

HEAD = f"""# Operators

Will my PyTorch or Caffe2 graph convert to ONNX? The operators listed here do, at opset {LOWERED_OPSET}. Any other still
loads and draws: `model.diagnose()` reports it as `no-lowering`, and `to_onnx()` raises one error that lists them all.

## Adding one

A *lowering* is a rule that writes an operator in ONNX operators, which also gives its shapes. It takes a builder,
the node and its inputs, and returns the output, or a tuple of them. It replaces any earlier rule for that operator.

```python
import graphkit as gk
from graphkit.extend import lowering


@lowering("caffe2", "Mish")
def mish(b, node, x):
    return b.op("Mul", x, b.op("Tanh", b.op("Softplus", x)))


model = gk.load('op {{ input: "x" output: "y" type: "Mish" }}', inputs={{"x": "float32[batch,8]"}})
assert [node.op_type for node in model.to_onnx().graph.node] == ["Softplus", "Tanh", "Mul"]
```

| in a rule | gives |
|---|---|
| `b.op(op, *inputs, **attributes)` | one ONNX node's output; inputs may be numbers, lists of sizes or arrays too |
| `b.ops(op, count, ...)` | the outputs of a node that has several |
| `b.const(values, dtype)`, `b.cast(x, dtype)`, `b.size(x, axis)`, `b.reshape(x, sizes)` | common steps |
| `x.dtype`, `x.shape`, `x.rank`, `node.attr(name, default)` | what is known of an input, and the node's attributes |
| `raise CannotLower(why)` | a finding at the node. Any other exception becomes one too |
| `@lowering(..., shapes_only=True)` | a rule that returns `Fact(dtype, shape)`: shapes, but no conversion |

A rule for a PyTorch operator serves TorchScript and torch.export alike. It gets the arguments in the order of the
schema, with defaults filled in and constants as Python numbers, lists and `None`. For a custom operator, whose schema
graphkit lacks, register `lowering("my_library", "my_op")`: keyword arguments go to the parameters of their names.
"""

PYTHON_MODULES = ("operator", "math", "builtins", "torch", "F")
SECTIONS = {
    "caffe2": ("Caffe2", "[caffe2.md](caffe2.md) says how to load a net."),
    "aten": ("PyTorch: aten::", "In-place forms, such as `relu_`, and copies, such as `view_copy`, convert too."),
    "prim": ("TorchScript: prim::", ""),
    "higher_order": ("torch.export: operators that take graphs", ""),
    **{name: (f"torch.export and fx: {name}.*", "") for name in PYTHON_MODULES},
    "transformers": ("Custom operators of transformers", ""),
    "": ("Retired ONNX operators, and those of other libraries", "`fix()` rewrites these in standard operators."),
}


def listing(label, ops):
    return textwrap.fill(f"{label} ({len(ops)}): " + ", ".join(f"`{op}`" for op in ops) + ".", 120) if ops else ""


def render():
    rules = [rule for rule in coverage() if rule.function.__module__.startswith("graphkit.")]
    parts = [HEAD.strip()]
    for domain in dict.fromkeys([*SECTIONS, *(rule.domain for rule in rules)]):
        title, note = SECTIONS.get(domain, (f"TorchScript: {domain}::", ""))
        own = [rule for rule in rules if rule.domain == domain]
        parts += [f"## {title}", note, listing("Converted", [rule.op for rule in own if not rule.shapes_only])]
        parts.append(listing("Shapes and dtypes only", [rule.op for rule in own if rule.shapes_only]))
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
