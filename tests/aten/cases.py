"""What is put through torch.export and compared with PyTorch. record_exports.py makes the recording."""

import tomllib
from pathlib import Path

from graphkit.formats.loading import load_document
from tests.jit import cases as jit

RECORDING = Path(__file__).with_name("recorded.xz")
_OWN = tomllib.loads(Path(__file__).with_name("export_cases.toml").read_text(encoding="utf-8"))
_NOT_EXPORTED = (
    "F.one_hot(k)",
    "_shape_as_tensor",
    "bool(x.sum() > 0)",
    "int(k.sum())",
)  # PyTorch itself fails on them.


def bodies(group):
    """Function bodies. A group that export_cases.toml lacks is that of TorchScript's cases."""
    if group not in _OWN:
        exportable = (body for body, _ in jit.cases(group) if not any(call in body for call in _NOT_EXPORTED))
        return list(dict.fromkeys(exportable))
    table = _OWN[group]
    return [f"return {line}" for line in table.splitlines()] if isinstance(table, str) else table


def all_cases():
    return [
        (group, body)
        for group in ("expressions", "corners", "writes", "refused_writes", *_OWN)
        for body in bodies(group)
    ]


def key(group, body):
    return jit.key(group, body, "export")


def recording():
    return jit.recording(RECORDING)


def recorded(group, body):
    entry = recording().get(key(group, body))
    assert entry, "this case is not recorded; see record_exports.py"
    return entry


def exported_operators():
    """Each domain and operator that a recorded program calls."""
    documents = (load_document(text) for entry in recording().values() for text in entry["prints"].values())
    return {(node.domain, node.op) for document in documents for graph in document.graphs() for node in graph.nodes}
