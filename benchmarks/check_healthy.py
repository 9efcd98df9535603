"""Checks that sound models get no error, and that `fix()` changes none of their outputs.

The models are ONNX's operator tests that onnxruntime runs, and the public models. Run it as
`python -m benchmarks.check_healthy`.
"""

import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import graphkit as gk
from benchmarks.public_models import PUBLIC_MODELS, public_model

Feeds = dict[str, Any]

TOKENS = np.arange(1, 13)[None]
PUBLIC_FEEDS: dict[str, Feeds] = {
    "minilm": {"input_ids": TOKENS, "attention_mask": np.ones_like(TOKENS), "token_type_ids": np.zeros_like(TOKENS)},
    # The two zeros turn the model's noise off.
    "piper": {"input": TOKENS, "input_lengths": np.array([12]), "scales": np.array([0, 1, 0], np.float32)},
    "kokoro": {"input_ids": TOKENS, "style": np.full((1, 256), 0.01, np.float32), "speed": np.ones(1, np.float32)},
}


def run(proto: onnx.ModelProto, feeds: Feeds) -> list[Any]:
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    onnxruntime.set_seed(0)
    session = onnxruntime.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"])
    return list(session.run(None, feeds))


def cases() -> Iterator[tuple[str, onnx.ModelProto, Feeds]]:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        tests = collect_testcases()
    for test in tests:
        if test.model is not None and test.data_sets:
            given = [np.asarray(value) if isinstance(value, np.generic) else value for value in test.data_sets[0][0]]
            yield (
                test.name,
                test.model,
                {port.name: value for port, value in zip(test.model.graph.input, given, strict=False)},
            )
    for name in PUBLIC_MODELS:
        yield name, onnx.load(public_model(name)), PUBLIC_FEEDS[name]


def main() -> int:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    checked = changed = failed = 0
    for name, proto, feeds in cases():
        try:
            expected = run(proto, feeds)
        except Exception:
            if name in PUBLIC_MODELS:
                raise
            continue  # Not a model that this runtime runs.
        checked += 1
        model = gk.load(proto)
        problems = [f"false error: {found.message}" for found in model.diagnose() if found.severity == "error"]
        fixed = model.fix()
        if fixed.changes:
            changed += 1
            try:
                np.testing.assert_equal(run(fixed.to_onnx(), feeds), expected)
            except Exception as error:
                problems.append(f"after {fixed.changes[0]}: {' '.join(str(error).split())[:200]}")
        failed += bool(problems)
        for problem in problems:
            print(f"{name}: {problem}")
    print(f"{checked} sound models; fix() edited {changed}; {failed} had a false error or another output")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
