"""One measurement, in a process of its own: `python -m benchmarks.trials NAME ARGUMENT ...`.

A trial is a generator: it prepares, yields, does the measured work, and yields what it wants to report.
Imports belong to the preparation, unless they are the work. Memory is read from /proc, so this needs Linux.
"""

import importlib
import json
import re
import sys
import time
from pathlib import Path

from benchmarks import run_trials, simplify_trials


def _warm_graphkit():
    """What a running kernel has already paid for: imports and onnxruntime's registry."""
    import graphkit as gk

    _click(gk.example("classifier"), gk.example("classifier").fix())
    return gk


def _click(before, after):
    import graphkit as gk

    return after.diagnose(), gk.compare(before, after).table(), after.draw().svg


def import_onnx(_):
    yield
    importlib.import_module("onnx")
    yield


def import_graphkit(_):
    yield
    # The package defers its modules, so the first use of `load` counts as part of the import.
    yield {"found": callable(importlib.import_module("graphkit").load)}


def load_onnx(path):
    import onnx

    yield
    yield {"nodes": len(onnx.load(path).graph.node)}


def load_onnx_ir(path):
    import onnx_ir

    yield
    yield {"nodes": len(onnx_ir.load(path).graph)}


def load_graphkit(path):
    from graphkit import load

    yield
    yield {"model": repr(load(path))}


def _resolved_share(types, input_symbols):
    """The share of values that have a dtype, and a shape in numbers and the inputs' own symbols."""
    allowed = {*input_symbols, "min", "max", "Min", "Max", "floor", "ceiling", "Mod"}

    def resolved(dtype, shape):
        sizes = [None] if shape is None else shape
        return bool(dtype) and all(s is not None and set(re.findall(r"[A-Za-z_]\w*", str(s))) <= allowed for s in sizes)

    return sum(resolved(*entry) for entry in types) / len(types)


def _undeclared(path):
    import onnx

    proto = onnx.load(path)
    del proto.graph.value_info[:]
    symbols = {dim.dim_param for port in proto.graph.input for dim in port.type.tensor_type.shape.dim}
    return proto, [name for node in proto.graph.node for name in node.output if name], symbols


def infer_graphkit(path):
    from graphkit.formats import load_document
    from graphkit.infer import analyze

    _warm_graphkit()
    proto, names, symbols = _undeclared(path)
    document = load_document(proto)
    yield
    analysis = analyze(document)
    yield
    facts = {value.name: analysis.fact(value) for value in analysis.wiring.main.values}
    yield {"resolved": _resolved_share([(facts[name].dtype, facts[name].shape) for name in names], symbols)}


def derive_requirements(path):
    from graphkit.model import analysis_of

    gk = _warm_graphkit()
    gk.example("classifier").requirements()
    analysis_of(model := gk.load(path))
    yield
    yield {"conditions": len(model.requirements())}


def infer_as_loaded(path):
    from graphkit.model import analysis_of

    model = _warm_graphkit().load(path)
    yield
    yield {"values": len(analysis_of(model).facts)}


def infer_onnx_shape_inference(path):
    import onnx_ir
    from onnx_shape_inference import infer_symbolic_shapes

    proto, _, symbols = _undeclared(path)
    model = onnx_ir.from_proto(proto)
    yield
    model = infer_symbolic_shapes(model)
    yield
    types = [
        (value.dtype, None if value.shape is None else [getattr(size, "value", size) for size in value.shape])
        for node in model.graph
        for value in node.outputs
        if value.name
    ]
    yield {"resolved": _resolved_share(types, symbols)}


def infer_symbolic_shape_infer(path):
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    from graphkit.formats.onnx import read_type

    proto, names, symbols = _undeclared(path)
    yield
    graph = SymbolicShapeInference.infer_shapes(proto, auto_merge=True).graph
    yield
    facts = {info.name: read_type(info.type) for info in (*graph.value_info, *graph.output)}
    types = [(facts[name].dtype, _spelled(facts[name].shape)) if name in facts else (None, None) for name in names]
    yield {"resolved": _resolved_share(types, symbols)}


def _spelled(shape):
    from graphkit.ir.dims import Expr, dim_param

    return shape and [dim_param(size) if isinstance(size, Expr) else size for size in shape]


def open_workbench(path):
    gk = _warm_graphkit()
    gk.inspect(gk.example("classifier"))
    yield
    yield {"bench": repr(gk.inspect(path))}


def open_and_show(path):
    gk = _warm_graphkit()
    yield
    model = gk.load(path)
    yield {"shown": len((model.diagnose(), model.values(), model.draw().svg))}


def fix_and_show(path):
    gk = _warm_graphkit()
    model = gk.load(path)
    (fault,), _, _ = model.diagnose(), model.values(), model.draw().svg
    yield
    findings, _, _ = _click(model, model.apply(fault.fix))
    yield {"left": len(findings)}


def fifty_edits(path):
    from graphkit.model import analysis_of

    gk = _warm_graphkit()
    gk.inspect(gk.example("classifier"))
    yield
    bench = gk.inspect(path)
    for name in [node.name for node in analysis_of(bench.model).document.graph.nodes[:50]]:
        bench.rename(name, f"{name}_renamed")
    yield {"steps": bench.code.count("rename(")}


def whole_job(path):
    gk = _warm_graphkit()
    yield
    model = gk.load(path)
    found = len(model.diagnose())
    findings, _, _ = _click(model, model.fix())
    yield {"found": found, "left": len(findings)}


def _survey(folder, workers):
    from distributed import Client, LocalCluster

    import graphkit as gk

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        gk.survey(sorted(Path(folder).iterdir())[:4], client.get_executor(), progress=False)
        yield
        yield {"rows": len(gk.survey(folder, client.get_executor(), progress=False))}


def survey_one_worker(folder):
    return _survey(folder, 1)


def survey_two_workers(folder):
    return _survey(folder, 2)


def _megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def main(name, *arguments):
    trial = (vars(run_trials) | vars(simplify_trials) | globals())[name](*arguments)
    next(trial)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak to the present size.
    before, start = _megabytes("VmRSS"), time.perf_counter()
    report = next(trial) or {}
    report = {"seconds": time.perf_counter() - start, "megabytes": _megabytes("VmHWM") - before} | report
    for later in trial:
        report |= later
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
