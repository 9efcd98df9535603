"""Trials, as in `trials`, that run a model. graphkit does that in a worker, so memory is that of the process tree."""

import threading
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def _tree_memory():
    """Gives a report with the sum of each process's peak, which is never below the peak of their sum."""
    import psutil

    peaks, report, finished = {}, {}, threading.Event()

    def look():
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            with suppress(OSError, IndexError):  # It has just ended.
                peaks[process.pid] = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])

    def watch():
        while not finished.wait(0.1):
            look()

    threading.Thread(target=watch, daemon=True).start()
    yield report
    finished.set()
    look()
    report["megabytes"] = sum(peaks.values()) / 1024


def _measured(work, *arguments):
    yield
    with _tree_memory() as report:
        report["values"] = work(*arguments)
    yield report


def _feeds(path):
    import numpy as np

    return dict(np.load(path))


def _plain_run(path, inputs):
    import onnxruntime

    return len(onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, _feeds(inputs)))


def _statistics(path, inputs):
    import graphkit as gk

    return int(gk.load(path).run(inputs).table()["mean"].count())


def plain_run(path, inputs, warm_up=None, warm_up_inputs=None):
    if warm_up:
        _plain_run(warm_up, warm_up_inputs)
    return _measured(_plain_run, path, inputs)


def statistics(path, inputs, warm_up=None, warm_up_inputs=None):
    """A small model to `warm_up` on pays for the imports and starts the worker."""
    if warm_up:
        _statistics(warm_up, warm_up_inputs)
    return _measured(_statistics, path, inputs)


def errors_graphkit(path, twin, inputs):
    def work():
        import graphkit as gk

        return len(gk.verify(path, twin, inputs=inputs).values())

    return _measured(work)


def errors_polygraphy(path, twin, inputs):
    def work():
        from polygraphy.backend.onnx import BytesFromOnnx, ModifyOutputs, OnnxFromPath
        from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
        from polygraphy.comparator import Comparator, CompareFunc
        from polygraphy.constants import MARK_ALL

        marked = (BytesFromOnnx(ModifyOutputs(OnnxFromPath(one), outputs=MARK_ALL)) for one in (path, twin))
        results = Comparator.run([OnnxrtRunner(SessionFromOnnx(one)) for one in marked], data_loader=[_feeds(inputs)])
        # By name alone: it would otherwise pair the values that the twin lacks by their position.
        compare = CompareFunc.simple(find_output_func=lambda name, _, other: [name] if name in other else None)
        return len(Comparator.compare_accuracy(results, compare_func=compare).output_names())

    return _measured(work)


def _t5_conversion(path, convert):
    """Beside the float32 model in onnxruntime. ONNX's reference evaluator rounds every value to its type."""
    import numpy as np
    import onnxruntime
    from onnx.reference import ReferenceEvaluator

    from benchmarks.t5_encoder import SEEN, UNSEEN, padded

    yield
    half = convert(padded(SEEN))
    yield {"size": half.ByteSize() / Path(path).stat().st_size}
    session, evaluator = (
        onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]),
        ReferenceEvaluator(half),
    )
    for name, feeds in (("seen", padded(SEEN)), ("unseen", padded(UNSEEN))):
        with np.errstate(all="ignore"):
            (expected,), (found,) = session.run(None, feeds), evaluator.run(None, feeds)
        yield {name: float(np.linalg.norm(found - expected) / np.linalg.norm(expected))}


def float16_graphkit(path):
    import graphkit as gk

    return _t5_conversion(path, lambda inputs: gk.load(path).apply("to_float16", inputs=inputs).to_onnx())


def float16_onnxruntime(path):
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    def convert(_):
        half = convert_float_to_float16(onnx.load(path), keep_io_types=True)
        OnnxModel.graph_topological_sort(half.graph)  # It leaves its casts at the end.
        return half

    return _t5_conversion(path, convert)
