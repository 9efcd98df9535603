"""Writes the passes and codes in docs/findings.md from the registries: `python -m tests.repairs.findings_page`."""

import inspect
from pathlib import Path

from graphkit.formats.detect import REMARKS as TEXT_REMARKS
from graphkit.formats.export.remarks import REMARKS as EXPORT_REMARKS
from graphkit.formats.jit.remarks import REMARKS as JIT_REMARKS
from graphkit.formats.netdef.document import REMARKS as NETDEF_REMARKS
from graphkit.formats.remarks import REMARKS as PRINT_REMARKS
from graphkit.infer import CONFLICT_CODES
from graphkit.lower import aten, refusals
from graphkit.repairs import list_passes
from graphkit.rewrite import registry
from graphkit.verification import runtime_check  # noqa: F401  Declares the codes of the trial in onnxruntime.

PAGE = Path(__file__).resolve().parents[2] / "docs" / "findings.md"

FIRST_HEADING = "## Passes"

GLOSSARY = """\
In these tables and in messages, a *port* is an input or output of a graph, an *open* size is a dynamic dimension, a
*print* is a graph's printed text, and a *lowering* is an operator's [conversion to ONNX](operators.md)."""


def sections():
    foreign = refusals.CODES | aten.CODES
    return {
        "Checks on ONNX graphs": registry.CODES,
        "Shape conflicts": {code: meaning for code, meaning in CONFLICT_CODES.items() if code not in registry.CODES},
        "PyTorch and Caffe2 graphs": {code: meaning for code, meaning in foreign.items() if code not in registry.CODES},
        "Found while loading": PRINT_REMARKS | JIT_REMARKS | EXPORT_REMARKS | NETDEF_REMARKS | TEXT_REMARKS,
    }


def row(*cells):
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def call_of(one):
    options = [name if value is inspect.Parameter.empty else f"{name}={value!r}" for name, value in one.options.items()]
    return f"`{one.name}`" + "".join(f", `{option}`" for option in options)


def page():
    introduction, _ = PAGE.read_text(encoding="utf-8").split(f"\n{FIRST_HEADING}\n")
    lines = [introduction, FIRST_HEADING, ""]
    for safe, title in ((True, "Safe passes, in the order that `fix()` tries them"), (False, "Opt-in passes")):
        lines += [f"### {title}", "", "| pass and options | what it does |", "|---|---|"]
        chosen = [one for one in list_passes() if one.built_in and one.safe == safe]
        lines += [*(row(call_of(one), one.summary) for one in chosen), ""]
    lines += ["## Codes", "", GLOSSARY, ""]
    for title, codes in sections().items():
        lines += [f"### {title}", "", "| code | meaning |", "|---|---|"]
        lines += [*(row(f"`{code}`", codes[code]) for code in sorted(codes)), ""]
    return "\n".join(
        [*lines, "`python -m tests.repairs.findings_page` writes the passes and codes from the registries.", ""]
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
