"""What is compared with PyTorch, and the recording of its IR and results. record_torch.py makes the recording."""

import ast
import json
import lzma
import tomllib
from functools import cache
from pathlib import Path

import numpy as np

RECORDING = Path(__file__).with_name("recorded.xz")
_TABLES = tomllib.loads(Path(__file__).with_name("torch_cases.toml").read_text(encoding="utf-8"))
INPUTS = _TABLES["inputs"]

_FORMS = {
    "expressions": ("traced", "scripted"),
    "corners": ("scripted", "symbolic"),
    "inexact": ("scripted",),
    "random": ("traced", "scripted"),
    "writes": ("traced", "scripted", "symbolic"),
    "refused_writes": ("scripted",),
    "refused_forms": ("scripted",),
    "scripts": ("scripted", "symbolic"),
    "modules": ("traced", "traced without gradients", "scripted", "frozen"),
    "exports": ("9", "11", "13", "17", "20"),
    "constants": ("graph",),
}


def cases(group):
    """Pairs of a body and a form. A table that is one text holds a line for each function, which returns that line."""
    table = _TABLES[group]
    bodies = [f"return {line}" for line in table.splitlines()] if isinstance(table, str) else table
    return [(body, form) for body in bodies for form in _FORMS[group]]


def key(group, body, form):
    """Changes whenever the recording has to. A symbolic case is the scripted one, with names for its sizes."""
    inputs = {} if group in ("modules", "exports", "constants") else {name: INPUTS[name] for name in input_names(body)}
    return json.dumps([group, body, "scripted" if form == "symbolic" else form, inputs])


def all_cases():
    return {key(group, *case): (group, *case) for group in _FORMS for case in cases(group) if case[1] != "symbolic"}


def input_names(body):
    used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    return [name for name in INPUTS if name in used] or ["s"]


def write_recording(entries, path=RECORDING):
    """JSON, in which each array is a place among the bytes that follow it."""
    numbers, places = bytearray(), {}

    def place(array):
        content = array.tobytes()
        if content not in places:
            places[content] = len(numbers)
            numbers.extend(content)
        return {"array": [array.dtype.name, array.shape, places[content]]}

    text = json.dumps(entries, default=place).encode()
    path.write_bytes(lzma.compress(text + b"\n" + numbers, preset=7))


@cache
def recording(path=RECORDING):
    text, _, numbers = lzma.decompress(path.read_bytes()).partition(b"\n")

    def array(item):
        if set(item) != {"array"}:
            return item
        dtype, shape, start = item["array"]
        return np.frombuffer(numbers, dtype, int(np.prod(shape)), start).reshape(shape).copy()

    return json.loads(text, object_hook=array)


def recorded(group, body, form):
    entry = recording().get(key(group, body, form))
    assert entry, "this case is not recorded; see record_torch.py"
    return entry
