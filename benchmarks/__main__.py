"""Measures graphkit beside its peers and prints a table: `python -m benchmarks [SECTION ...] [--runs N]`."""

import argparse
import compileall
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from statistics import median

import numpy as np
import onnx

from benchmarks.generated import BLOCK_NODES, WIDTH, activation_heavy, residual_stack, weight_heavy
from benchmarks.public_models import PUBLIC_MODELS, minilm_int8, public_model
from benchmarks.t5_encoder import t5_encoder

CHECKOUT = Path(__file__).resolve().parents[1]
PEER_PATIENCE_SECONDS = 300
NAMINGS = ("scoped", "flat")


class Bench:
    def __init__(self, scratch, runs):
        self.scratch, self.runs = scratch, runs
        compileall.compile_dir(CHECKOUT / "graphkit", quiet=1)  # As an install would.
        self.stack = cache(self._stack)

    def _stack(self, nodes, naming="scoped", faulty_blocks=0):
        path = self.scratch / f"{naming}-{nodes}-{faulty_blocks}.onnx"
        onnx.save(residual_stack(nodes, scoped=naming == "scoped", faulty_blocks=faulty_blocks), path)
        return path

    def inputs(self, name, **arrays):
        np.savez(path := self.scratch / f"{name}.npz", **arrays)
        return path

    def tokens(self):
        """For MiniLM."""
        ids = np.random.default_rng(0).integers(1_000, 30_000, (4, 128))
        return self.inputs("tokens", input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=np.zeros_like(ids))

    def once(self, trial, *arguments):
        # In the scratch folder, because symbolic_shape_infer writes the weights there when it fails.
        command = [sys.executable, "-m", "benchmarks.trials", trial, *map(str, arguments)]
        search = os.pathsep.join(filter(None, [str(CHECKOUT), os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"PYTHONPATH": search, "ORT_DISABLE_TELEMETRY": "1"}
        done = subprocess.run(
            command, cwd=self.scratch, env=environment, capture_output=True, text=True, timeout=PEER_PATIENCE_SECONDS
        )
        if done.returncode:
            raise RuntimeError(f"{trial} failed: {done.stderr.strip().splitlines()[-1]}")
        return json.loads(done.stdout.splitlines()[-1])

    def medians(self, *trials):
        """The trials take turns, so that a drift in the machine's speed hits them alike."""
        rounds = [[self.once(*trial) for trial in trials] for _ in range(self.runs)]
        return [
            runs[0] | {key: median(run[key] for run in runs) for key in ("seconds", "megabytes")}
            for runs in zip(*rounds, strict=True)
        ]


def row(work, ours, beside, theirs, ratio):
    print(f"| {work} | {ours} | {beside} | {theirs} | {ratio} |", flush=True)


def spent(result):
    share = f", {result['resolved']:.0%} resolved" if "resolved" in result else ""
    return f"{result['seconds']:.3f} s, {result['megabytes']:.0f} MB{share}"


def ratios(first, second):
    return first["seconds"] / second["seconds"], first["megabytes"] / max(second["megabytes"], 0.1)


def picture(bench):
    from benchmarks.in_browser import NETRON_PATIENCE_SECONDS, graphkit_seconds, netron_seconds
    from tests.browser.lab import chromium, jupyter_lab

    # Copied, because Netron does not follow the links in the hub's cache.
    copies = {name: shutil.copyfile(public_model(name), bench.scratch / f"{name}.onnx") for name in PUBLIC_MODELS}
    models = list(copies.items())
    for nodes in (1_000, 10_000, 100_000):
        models += [(f"{nodes:,} {naming}", bench.stack(nodes, naming)) for naming in NAMINGS]
    with jupyter_lab(bench.scratch) as lab, chromium() as browser:
        for name, path in models:
            ours, theirs = [], []
            for _ in range(bench.runs):
                ours.append(graphkit_seconds(lab, browser, path))
                if None not in theirs:
                    theirs.append(netron_seconds(browser, path))
            over, peer = ("over ", NETRON_PATIENCE_SECONDS) if None in theirs else ("", median(theirs))
            speed = peer / median(ours)
            cells = f"{median(ours):.2f} s", "Netron", f"{over}{peer:.1f} s", f"{over}{speed:.1f}x faster"
            row(f"first picture, {name}", *cells)


def load(bench):
    heavy = bench.scratch / "heavy.onnx"
    onnx.save(weight_heavy(1024), heavy)
    for name, path in (("kokoro", public_model("kokoro")), ("1 GB generated", heavy)):
        ours, theirs = bench.medians(("load_graphkit", path), ("load_onnx", path))
        speed, memory = ratios(theirs, ours)
        ratio = f"{speed:.1f}x faster, 1/{memory:.0f} of the memory"
        row(f"load {name}", spent(ours), "onnx.load", spent(theirs), ratio)
    heavy.unlink()
    for naming in NAMINGS:
        path = bench.stack(100_000, naming)
        ours, theirs = bench.medians(("load_graphkit", path), ("load_onnx_ir", path))
        speed, memory = ratios(theirs, ours)
        cells = spent(ours), "onnx_ir.load", spent(theirs), f"{speed:.1f}x faster, {1 / memory:.2f}x the memory"
        row(f"load 100,000 {naming}", *cells)


def infer(bench):
    peers = {"onnx-shape-inference": "infer_onnx_shape_inference", "symbolic_shape_infer": "infer_symbolic_shape_infer"}
    for name in PUBLIC_MODELS:
        path, finished = public_model(name), {}
        for peer, trial in peers.items():
            try:
                finished[peer] = bench.once(trial, path)["seconds"]
            except (RuntimeError, subprocess.TimeoutExpired) as error:
                print(f"{name}: {error}", file=sys.stderr)
        peer = min(finished, key=finished.get)
        ours, theirs = bench.medians(("infer_graphkit", path), (peers[peer], path))
        speed, _ = ratios(theirs, ours)
        row(f"infer {name}", spent(ours), peer, spent(theirs), f"{speed:.1f}x faster")


def click(bench):
    from benchmarks.in_browser import open_and_click_seconds
    from tests.browser.lab import chromium, jupyter_lab

    paths = {naming: bench.stack(10_000, naming, 1) for naming in NAMINGS}
    with jupyter_lab(bench.scratch) as lab, chromium() as browser:
        for naming, path in paths.items():
            runs = [open_and_click_seconds(lab, browser, path) for _ in range(bench.runs)]
            opening, fixing = map(median, zip(*runs, strict=True))
            cells = f"{fixing:.2f} s", "opening it", f"{opening:.2f} s", f"{opening / fixing:.1f}x faster"
            row(f"one-node fix by a click, 10,000 {naming}", *cells)
    for naming, path in paths.items():
        fixing, opening = bench.medians(("fix_and_show", path), ("open_and_show", path))
        speed, _ = ratios(opening, fixing)
        cells = spent(fixing), "opening it", spent(opening), f"{speed:.1f}x faster"
        row(f"one-node fix by calls, 10,000 {naming}", *cells)


def history(bench):
    path = public_model("kokoro")
    edited, opened = bench.medians(("fifty_edits", path), ("open_workbench", path))
    _, memory = ratios(edited, opened)
    cells = f"{edited['megabytes']:.0f} MB", "one open model", f"{opened['megabytes']:.0f} MB"
    row(f"{edited['steps']} steps of undo, kokoro", *cells, f"{memory:.2f}x the memory")


def growth(bench):
    for naming in NAMINGS:
        for faults, share in (("one fault", 0), ("every tenth node faulty", 1)):
            paths = [bench.stack(nodes, naming, nodes // BLOCK_NODES * share or 1) for nodes in (100_000, 10_000)]
            large, small = bench.medians(*(("whole_job", path) for path in paths))
            time, memory = ratios(large, small)
            cells = spent(large), "10,000 nodes", spent(small), f"{time:.1f}x the time, {memory:.1f}x the memory"
            row(f"whole job, 100,000 {naming}, {faults}", *cells)


def imports(bench):
    ours, theirs = bench.medians(("import_graphkit", ""), ("import_onnx", ""))
    time, _ = ratios(ours, theirs)
    cells = spent(ours), "import onnx", spent(theirs), f"{time:.2f}x the time"
    row("`from graphkit import load`", *cells)


def fleet(bench):
    folder = bench.scratch / "fleet"
    folder.mkdir()
    for number in range(80):
        onnx.save(residual_stack(2_000, faulty_blocks=number % 4), folder / f"{number}.onnx")
    two, one = bench.medians(("survey_two_workers", folder), ("survey_one_worker", folder))
    speed, _ = ratios(one, two)
    cells = f"{two['seconds']:.1f} s", "one worker", f"{one['seconds']:.1f} s", f"{speed:.2f}x faster"
    row(f"survey {two['rows']} files, two Dask workers", *cells)


def statistics(bench):
    job, ones = (public_model("minilm"), bench.tokens()), np.ones((1, WIDTH), np.float32)
    small = bench.stack(BLOCK_NODES), bench.inputs("small", x=ones, mask=ones)
    for state, warm_up in (("after a first small run", small), ("with imports and the worker's start", ())):
        ours, theirs = bench.medians(("statistics", *job, *warm_up), ("plain_run", *job, *warm_up))
        time, _ = ratios(ours, theirs)
        cells = spent(ours), "onnxruntime, load and run", spent(theirs), f"{time:.1f}x the time"
        row(f"statistics of {ours['values']} values, minilm, {state}", *cells)


def errors(bench):
    job = public_model("minilm"), minilm_int8(), bench.tokens()
    ours, theirs = bench.medians(("errors_graphkit", *job), ("errors_polygraphy", *job))
    speed, memory = ratios(theirs, ours)
    ours, theirs = (f"{spent(one)}, {one['values']} values" for one in (ours, theirs))
    cells = ours, "Polygraphy", theirs, f"{speed:.1f}x faster, {1 / memory:.2f}x the memory"
    row("every value's error, minilm against int8", *cells)


def activations(bench):
    onnx.save(activation_heavy(4096), path := bench.scratch / "activations.onnx")
    job = path, bench.inputs("activations", h0=np.random.default_rng(0).random((4096, 4096), np.float32))
    ours, theirs = bench.medians(("statistics", *job), ("plain_run", *job))
    more = ours["megabytes"] - theirs["megabytes"]
    cells = spent(ours), "onnxruntime, load and run", spent(theirs), f"{more:.0f} MB more"
    row("statistics of 4 GB of activations", *cells)


def requirements(bench):
    generated = {f"100,000 {naming}": bench.stack(100_000, naming) for naming in NAMINGS}
    for name, path in ({name: public_model(name) for name in PUBLIC_MODELS} | generated).items():
        ours, theirs = bench.medians(("derive_requirements", path), ("infer_as_loaded", path))
        time, _ = ratios(ours, theirs)
        cells = f"{ours['seconds']:.4f} s", "inference", f"{theirs['seconds']:.4f} s", f"adds {time:.0%}"
        row(f"requirements, {name}", *cells)


def float16(bench):
    onnx.save(t5_encoder(), path := bench.scratch / "t5_encoder.onnx")
    results = ours, _ = [bench.once(trial, path) for trial in ("float16_graphkit", "float16_onnxruntime")]
    first, second = (f"{one['seen']:.2%} off, {one['unseen']:.2%} on other sentences" for one in results)
    cells = first, "onnxruntime's converter", second, f"{ours['size']:.2f}x the size of float32"
    row("to_float16, T5-small's encoder", *cells)


def simplify(bench):
    def cell(result):
        return f"{result['nodes']:,} nodes, {result['bytes']:,} bytes, {result['seconds']:.2f} s"

    tools = ("graphkit", "onnxslim", "onnxsim")
    for name in PUBLIC_MODELS:
        path = public_model(name)
        ours, *peers = bench.medians(*((f"simplify_{tool}", path) for tool in tools))
        for peer, theirs in zip(tools[1:], peers, strict=True):
            speed, _ = ratios(theirs, ours)
            cells = cell(ours), peer, cell(theirs), f"{speed:.1f}x faster"
            row(f"simplify {name}, {path.stat().st_size:,} bytes", *cells)


SECTIONS = (
    *(picture, load, infer, requirements, click, history, growth, imports, fleet),
    *(statistics, errors, activations, float16, simplify),
)


def main():
    sections = {section.__name__: section for section in SECTIONS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(sections)}; default: all")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - sections.keys():
        parser.error(f"there is no section {unknown.pop()}")
    logging.disable(logging.INFO)  # Netron and the hub's client would print between the rows.
    print("| work | graphkit | beside | its figure | ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), arguments.runs)
        for name in arguments.sections or sections:
            sections[name](bench)


if __name__ == "__main__":
    main()
