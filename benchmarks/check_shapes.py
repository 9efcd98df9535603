"""Checks inference on the public models against onnxruntime: python -m benchmarks.check_shapes [NAME...]

Each model runs with every value exposed, at several input sizes and with different data at each size. The exit status
is 1 if a claim is false, a dtype or size is unknown, or a size with a fresh name never varied with the data alone.
"""

import argparse
import sys

import numpy as np
import onnx

from benchmarks.public_models import PUBLIC_MODELS, public_model
from graphkit.formats.onnx import from_proto
from graphkit.infer import analyze
from graphkit.ir import Expr
from tests.infer.helpers import expose_all, false_claims, run


def minilm_feeds(batch, length, trial, random):
    ids = random.integers(0, 1000, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def piper_feeds(batch, length, trial, random):
    # Strong duration noise pushes values out of the splines' interval, which is what the NonZero nodes select on.
    scales = np.array([0.667, (1.0, 1e-9, 1e-9)[trial], (0.8, 5.0, 7.0)[trial]], np.float32)
    return {
        "input": random.integers(1, 100, (batch, length)),
        "input_lengths": np.full(batch, length),
        "scales": scales,
    }


def kokoro_feeds(batch, length, trial, random):
    style = random.normal(0, 0.1, (1, 256)).astype(np.float32)
    speed = np.array([(2.0, 3.0, 8.0)[trial]], np.float32)
    return {"input_ids": random.integers(1, 100, (1, length)), "style": style, "speed": speed}


FEEDS = {"minilm": minilm_feeds, "piper": piper_feeds, "kokoro": kokoro_feeds}
SIZES = [(1, 3), (2, 7), (3, 12)]


def check(name):
    proto = onnx.load(public_model(name))
    del proto.graph.value_info[:]
    analysis, session = analyze(from_proto(proto)), expose_all(proto)
    facts = {value.name: analysis.fact(value) for value in analysis.wiring.main.values if value.producer}
    fresh = {symbol: origin.node.op for symbol, origin in analysis.origins.items() if origin.node}
    unknown = {key for key, fact in facts.items() if fact.dtype is None or fact.shape is None or None in fact.shape}
    dependent = {
        key
        for key, fact in facts.items()
        if any(isinstance(size, Expr) and size.names & fresh.keys() for size in fact.shape or ())
    }
    wrong, varied = [], set()
    random = np.random.default_rng(0)
    for batch, length in SIZES:
        seen = {}
        for trial in range(3):
            arrays = run(session, FEEDS[name](batch, length, trial, random))
            wrong += false_claims(analysis, arrays)
            varied |= {key for key in facts if seen.setdefault(key, arrays[key].shape) != arrays[key].shape}
            del arrays
    resolved = len(facts) - len(unknown | dependent)
    origins = ", ".join(f"{list(fresh.values()).count(op)} {op}" for op in sorted(set(fresh.values()))) or "none"
    print(
        f"{name}: {len(facts)} values, {len(unknown)} unknown, {resolved} ({resolved / len(facts):.1%}) in the inputs'"
        f" symbols, {len(dependent)} with fresh names, of which {len(dependent & varied)} varied with the data alone;"
        f" fresh names: {origins}; {len(analysis.conflicts)} conflicts, {len(wrong)} false claims",
        *wrong[:10],
        sep="\n  ",
    )
    return not (wrong or unknown or analysis.conflicts or dependent - varied)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(PUBLIC_MODELS)}; all by default")
    results = [check(name) for name in parser.parse_args().names or PUBLIC_MODELS]
    sys.exit(0 if all(results) else 1)
