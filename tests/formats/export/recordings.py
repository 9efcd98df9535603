"""What several releases of PyTorch saved and printed of networks.py. record_sources.py makes the recordings."""

import io
import json
import tarfile
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime

from graphkit.ir.origins import origin_of

FOLDER = Path(__file__).parent / "recorded"
RELEASES = sorted(path.name.removesuffix(".tar.xz") for path in FOLDER.iterdir())
TODAY = "2.13"


@cache
def recorded(release=TODAY):
    with tarfile.open(FOLDER / f"{release}.tar.xz") as recording:
        return {member.name: recording.extractfile(member).read() for member in recording}


def text(name, release=TODAY):
    return recorded(release)[f"{name}.txt"].decode()


def arrays(name, release=TODAY):
    return dict(np.load(io.BytesIO(recorded(release)[f"{name}.npz"])))


def members(network):
    """Today's archive, by each member's path below the root."""
    with zipfile.ZipFile(io.BytesIO(recorded()[f"{network}.pt2"])) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def zipped(contents, compression=zipfile.ZIP_STORED, root="model/"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in contents.items():
            archive.writestr(root + name, content if isinstance(content, bytes | str) else json.dumps(content))
    return buffer.getvalue()


def outline(model):
    """The graph, for comparing two readings of it."""
    return [
        (node.domain, node.op, node.inputs, node.outputs, [(a.name, a.value) for a in node.attributes if not a.graphs])
        for graph in model._document.graphs()
        for node in graph.nodes
    ]


def origins(model):
    return {node.name: origin_of(node) for node in model._document.graph.nodes}


def codes(model):
    return set(model.diagnose().table()["code"])


def assert_gives_pytorchs_results(model, network, release=TODAY):
    run = arrays(f"{network}.run", release)
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    (port,) = session.get_inputs()
    results = session.run(None, {port.name: run.pop("x")})
    assert len(results) == len(run)
    for result, expected in zip(results, run.values(), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5, strict=True)
