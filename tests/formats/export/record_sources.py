"""Stores what the installed PyTorch saves and prints of networks.py in recorded/<release>.tar.xz.

With PyTorch and tabulate, from the project's root: `python -m tests.formats.export.record_sources`.
An old release cannot export every network; what it refuses is left out.
"""

import contextlib
import io
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from tests.formats.export import networks

FOLDER = Path(__file__).parent
PLACES = {str(Path(torch.__file__).parents[1]): "site-packages", f"{FOLDER}/": ""}


def without_paths(data):
    for place, short in PLACES.items():
        data = data.replace(place.encode(), short.encode())
    return data


def saved(program):
    original, rewritten = io.BytesIO(), io.BytesIO()
    torch.export.save(program, original)
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(rewritten, "w") as target:
        for name in source.namelist():
            target.writestr(zipfile.ZipInfo(name), without_paths(source.read(name)))
    return rewritten.getvalue()


def arrays(tensors):
    buffer = io.BytesIO()
    widened = {name: t.float() if t.dtype == torch.bfloat16 else t for name, t in tensors.items()}
    np.savez(buffer, **{name: tensor.detach().numpy() for name, tensor in widened.items()})
    return buffer.getvalue()


def printed(show):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        show()
    return text.getvalue()


def prints_of(module):
    return {
        "graph.txt": lambda: str(module().graph),
        "str.txt": lambda: str(module()),
        "readable.txt": lambda: module().print_readable(print_output=False),
        "table.txt": lambda: printed(module().graph.print_tabular),
    }


def run(name):
    module, x = networks.build(networks.EXPORTED[name]), torch.randn(3, 4)
    results = [leaf for leaf in torch.utils._pytree.tree_flatten(module(x))[0] if leaf is not None]
    return arrays({"x": x, **{str(position): result for position, result in enumerate(results)}})


def of_export(name):
    program = networks.export(name)
    options = {"colored": True, "include_stride": True, "include_device": True, "print_output": False}
    return {
        "pt2": lambda: saved(program),
        "program.txt": lambda: str(program),
        "weights.npz": lambda: arrays({**program.state_dict, **getattr(program, "constants", {})}),
        "run.npz": lambda: run(name),
        "coloured.txt": lambda: program.graph_module.print_readable(**options),
        "expanded.txt": lambda: program.graph_module.print_readable(print_output=False, expanded_def=True),
        **prints_of(lambda: program.graph_module),
        **{f"module.{kind}": make for kind, make in prints_of(program.module).items()},
    }


def compiled(module, x):
    graphs = []
    torch.compile(module, backend=lambda graph, inputs: graphs.append(graph) or graph, dynamic=True)(x)
    return graphs[0]


def of_traced(trace):
    graph = trace(networks.build(networks.Plain), torch.randn(3, 4))
    return prints_of(lambda: graph)


def attempt(label, make, *args):
    try:
        return make(*args)
    except Exception as error:
        print(f"{label} is left out: {type(error).__name__}: {str(error)[:100]}")
        return {}


def main():
    tracers = {
        "symbolic": lambda module, x: torch.fx.symbolic_trace(module),
        "make_fx": lambda module, x: make_fx(module)(x),
        "dynamo": compiled,
    }
    makers = {name: attempt(name, of_export, name) for name in networks.EXPORTED}
    makers |= {name: attempt(name, of_traced, trace) for name, trace in tracers.items()}
    release = ".".join(torch.__version__.split(".")[:2])
    with tarfile.open(FOLDER / "recorded" / f"{release}.tar.xz", "w:xz") as recording:
        for name, kinds in makers.items():
            for kind, make in kinds.items():
                if content := attempt(f"{name}.{kind}", make):
                    data = without_paths(content.encode()) if isinstance(content, str) else content
                    member = tarfile.TarInfo(f"{name}.{kind}")
                    member.size = len(data)
                    recording.addfile(member, io.BytesIO(data))


if __name__ == "__main__":
    main()
