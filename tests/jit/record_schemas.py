"""Writes graphkit/ops/aten_schemas.txt from the installed PyTorch: python -m tests.jit.record_schemas

It holds every public ATen operator, and each other one that has a rule. Run it after adding a rule.
"""

import re
from collections import defaultdict
from importlib.resources import files
from pathlib import Path

import torch

from graphkit.lower import find_rule
from graphkit.ops.aten import base_name

TABLE = Path(str(files("graphkit.ops")), "aten_schemas.txt")
_INTERNAL = re.compile("^_|backward|sparse|mkldnn|cudnn|miopen|fbgemm|quantized|^special_.*polynomial")


def spelled(item):
    text, count = str(item.real_type).replace(" ", ""), item.N or ""
    text = re.sub(r"\bSym(Int|Bool)\b", lambda match: match[1].lower(), text.replace("number", "Scalar"))
    while match := re.search(r"(Optional|List)\[([\w?]+(?:\[\d*\]\??)*)\]", text):
        text = text.replace(match[0], match[2] + ("?" if match[1] == "Optional" else f"[{count}]"))
    return re.sub(r"^(Dict|Future|Tuple)\[.*", r"\1", text)


def form(schema):
    words = []
    for item in schema.arguments:
        words += ["*"] * (item.kwarg_only and "*" not in words)
        words.append(f"{spelled(item)} {item.name}" + (f"={item.default_value!r}" if item.has_default_value() else ""))
    overload = f".{schema.overload_name}" if schema.overload_name else ""
    return f"{overload}({', '.join(words)}) {','.join(map(spelled, schema.returns))}".rstrip()


def render():
    dispatched, by_op = set(torch._C._dispatch_get_all_op_names()), defaultdict(list)
    for schema in torch._C._jit_get_all_schemas():
        namespace, _, op = schema.name.partition("::")
        if namespace == "aten" and not any(item.is_out for item in schema.arguments):
            by_op[op].append(schema)
    forms = {}
    for op, schemas in sorted(by_op.items()):
        own = [one for one in schemas if f"{one.name}.{one.overload_name}".rstrip(".") in dispatched]
        base = base_name(op).removesuffix("_copy")
        if not own and any("..." in str(one) for one in schemas):
            continue
        if find_rule("aten", op) or find_rule("aten", base):
            forms[op] = [
                *sorted(map(form, own)),
                *script_forms([one for one in schemas if one not in own and "..." not in str(one)], own),
            ]
        elif not _INTERNAL.search(op):
            forms[op] = sorted(map(form, own))
    # An in-place operator is listed only where it differs.
    lines = [
        op + one for op in forms for one in forms[op] if op == base_name(op) or one not in forms.get(base_name(op), ())
    ]
    return "\n".join(lines) + "\n"


def script_forms(schemas, dispatched):
    """TorchScript's own overloads. Of the many on numbers and lists, one of each length will do."""
    lengths = {len(one.arguments) for one in dispatched}
    for schema in sorted(schemas, key=form):
        takes_tensor = any(re.fullmatch(r"(Tensor|Any|Future|t\w*)\??", spelled(item)) for item in schema.arguments)
        if takes_tensor or len(schema.arguments) not in lengths:
            lengths.add(len(schema.arguments))
            yield form(schema)


if __name__ == "__main__":
    TABLE.write_text(render(), encoding="utf-8")
