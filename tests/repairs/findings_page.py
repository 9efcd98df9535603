"""Writes docs/findings.md from the registries: `python -m tests.repairs.findings_page`."""

import inspect
from pathlib import Path

from graphkit.formats.detect import REMARKS as TEXT_REMARKS
from graphkit.formats.jit.remarks import REMARKS as JIT_REMARKS
from graphkit.formats.netdef.document import REMARKS as NETDEF_REMARKS
from graphkit.infer import CONFLICT_CODES
from graphkit.lower import aten, wires
from graphkit.repairs import list_passes
from graphkit.rewrite import registry

PAGE = Path(__file__).resolve().parents[2] / "docs" / "findings.md"

INTRODUCTION = """\
# Findings and passes

`model.diagnose()` lists every fault at once, errors first. `model.apply(name)` runs one pass, and `model.fix()` runs
every safe one that a finding offers.

```python
import graphkit as gk

model = gk.example("classifier")
for finding in model.diagnose():
    print(finding.severity, finding.code, finding.nodes, finding.fix)

fixed = model.fix()
assert len(fixed.diagnose()) == 0
for change in fixed.changes:
    print(change)
```

| field | meaning |
|---|---|
| `code` | one of the [codes](#codes) below |
| `severity` | `"error"`: a runtime refuses the model or computes something else; `"warning"`: onnxruntime runs it, \
but onnx.checker or another tool objects, or the result may not be the one meant; `"note"` |
| `message` | the node, what was found and what is needed |
| `nodes`, `values` | the names concerned |
| `fix` | the pass that repairs it, or `None` where the file gives no way to |

Operators, attributes and types are checked against ONNX's schemas, and kernels against the installed onnxruntime's
own registry for the CPU. The attribute values and operand shapes that its kernels refuse, which no registry shows, are
checked from tables of our own; `model.diagnose(runtime=True)` also tries the model in onnxruntime, and finds the rest.
Two forms that ONNX's own tests use, and that onnxruntime loads but fails to run, are only warnings: a zero point for
each filter of ConvInteger, and an Attention mask that is shorter than the keys.

## What `fix()` does

It takes the safe passes in the order of the table below, until none has work. The result is the same
on every run, and a second `fix()` changes nothing. The inputs that must be fed and the outputs keep their names and
order; the one exception is an output that is named like an input yet holds another value. To get a model running,
`fix()` may cast to a declared type, compute in another type where there is no kernel, or correct a declaration, and
`changes` says so. Any other pass that changes results is opt-in. TorchScript IR or a NetDef is left as it is: `lower()`
it first.

Where operands of several types meet, the common type is chosen like this:

| operands | common type |
|---|---|
| floats, one of them of the type that the outputs further on are declared as | that type |
| other floats | that of a computed tensor over a constant or a scalar, else the widest |
| a float and an integer | the float; in a comparison, one that holds the integer |
| integers | one that holds both, or the declared one if the wider operand is a constant that fits |
| a bool and a number | the number's |
| float16 and a constant beyond its range, such as -1e9 | float32, and the result is cast back |

## Your own pass

A pass is one function, called once for each node of the operators that it names, in subgraphs and functions too. It
returns `None`, the nodes that replace this one, or a `Patch`. Further parameters are its options. `fix()` never runs
it. The [tutorial](../notebooks/writing_a_pass.ipynb) goes further.

```python
from graphkit.extend import Node, graph_pass


@graph_pass("Relu")
def relu_to_leaky(node, graph, alpha=0.01):
    \"\"\"Lets negative numbers through, scaled by `alpha`.\"\"\"
    return Node.of("LeakyRelu", node.inputs, node.outputs, alpha=alpha)


assert "LeakyRelu" in set(fixed.apply("relu_to_leaky", alpha=0.1).nodes()["op"])
```

| `graph.` | gives |
|---|---|
| `fact(name)` | the value's `dtype` and `shape` |
| `constant(name)` | the numbers of a weight or a Constant of any size, or of a small value that follows from such \
and from shapes; else `None` |
| `match(pattern)` | if the `Pattern` ends at this node and nothing else uses its inner values, each variable's value \
and each Pattern's node |
| `producer(name)`, `consumers(name)` | the nodes that write and read it; their values can then be asked about too |
| `is_output(name)` | whether the model or a subgraph returns it |
| `fresh_name(hint)` | a name that nothing has |
| `add_constant(values, dtype)` | the name of a new constant |
| `op(op, *inputs, **attributes)` | the output's name of a new node |
| `opset` | the version of the default domain |

`readers` is another name for `consumers`. What only the replaced nodes needed is removed afterwards. A pass that
leaves a value read but undefined raises an error.

## Your own finding

A check is called like a pass, and returns a message or `None`. Its code is its name with dashes. It applies to models
opened after it is defined.

```python
from graphkit.extend import graph_check


@graph_check("Relu", severity="note", fix="relu_to_leaky")
def plain_relu(node, graph):
    return f"{node.label} drops negative numbers"


assert "plain-relu" in {finding.code for finding in gk.example("classifier").diagnose()}
```
"""


def sections():
    foreign = wires.CODES | aten.CODES
    return {
        "Checks on ONNX graphs": registry.CODES,
        "Shape conflicts": {code: meaning for code, meaning in CONFLICT_CODES.items() if code not in registry.CODES},
        "TorchScript IR and NetDefs": {
            code: meaning for code, meaning in foreign.items() if code not in registry.CODES
        },
        "Remarks on loading": JIT_REMARKS | NETDEF_REMARKS | TEXT_REMARKS,
    }


def row(*cells):
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def call_of(one):
    options = [name if value is inspect.Parameter.empty else f"{name}={value!r}" for name, value in one.options.items()]
    return f"`{one.name}`" + "".join(f", `{option}`" for option in options)


def page():
    lines = [INTRODUCTION, "## Passes", ""]
    for safe, title in ((True, "Safe passes, in the order that `fix()` tries them"), (False, "Opt-in passes")):
        lines += [f"### {title}", "", "| pass and options | what it does |", "|---|---|"]
        chosen = [one for one in list_passes() if one.built_in and one.safe == safe]
        lines += [*(row(call_of(one), one.summary) for one in chosen), ""]
    lines += ["## Codes", ""]
    for title, codes in sections().items():
        lines += [f"### {title}", "", "| code | meaning |", "|---|---|"]
        lines += [*(row(f"`{code}`", codes[code]) for code in sorted(codes)), ""]
    return "\n".join([*lines, "`python -m tests.repairs.findings_page` writes this page from the registries.", ""])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
