"""Runs cases.py in the real Caffe2 and stores the results in recorded.npz.

With Python 3.7 and `pip install torch==1.0.0 "protobuf<3.20" future six numpy`, from the project's root:

    python -m tests.netdef.record_caffe2

With Python 3.8 and torch==1.8.1, the argument `later` records later_cases.py in later_recorded.npz.
"""

import importlib
import json
import sys
from pathlib import Path

import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import workspace
from google.protobuf import text_format

prefix = "later_" if sys.argv[1:] == ["later"] else ""
CASES = importlib.import_module(f"tests.netdef.{prefix}cases").CASES

index, numbers = {}, b""
for name, (text, inputs) in CASES.items():
    workspace.ResetWorkspace()
    for blob, array in inputs.items():
        workspace.FeedBlob(blob, array)
    net = text_format.Parse(text, caffe2_pb2.NetDef())
    try:
        workspace.RunNetOnce(net)
    except RuntimeError as error:
        print(f"Caffe2 refuses {name}: {str(error)[:200]}")
        continue
    index[name] = []
    for array in map(workspace.FetchBlob, net.external_output):
        index[name].append([array.dtype.name, array.shape, len(numbers)])
        numbers += array.tobytes()
np.savez_compressed(
    Path(__file__).with_name(f"{prefix}recorded.npz"),
    index=json.dumps(index).encode(),
    numbers=np.frombuffer(numbers, np.uint8),
)
