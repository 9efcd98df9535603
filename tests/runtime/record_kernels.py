"""Writes graphkit/runtime/cpu_kernels.json: python -m tests.runtime.record_kernels 1.22.0 1.23.0 ...

Name one version of each release of onnxruntime from the lower bound on. Each is installed in a temporary folder.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from itertools import groupby
from pathlib import Path

from graphkit.runtime.kernel_table import TABLE

ASK = """
import json, onnxruntime
from graphkit.runtime.kernel_table import registered, release_of
print(json.dumps([release_of(onnxruntime), list(registered(onnxruntime))]))
"""


def merged(rows):
    """Kernels that differ only in the types of their first variable, as one."""
    groups = defaultdict(set)
    for *head, types in rows:
        (name, listed), *rest = sorted((name, tuple(sorted(set(one)))) for name, one in types.items()) or [("", ())]
        groups[*head, name, tuple(rest)].update(listed)
    return {
        (*head, ((name, tuple(sorted(listed))), *rest) if name else ())
        for (*head, name, rest), listed in groups.items()
    }


def ask(version):
    with tempfile.TemporaryDirectory() as folder:
        install = ["pip", "install", "--quiet", "--no-deps", "--target", folder, f"onnxruntime=={version}"]
        subprocess.run([sys.executable, "-m", "uv", *install], check=True)
        variables = os.environ | {"PYTHONPATH": folder, "ORT_DISABLE_TELEMETRY": "1"}
        return json.loads(subprocess.check_output([sys.executable, "-c", ASK], env=variables))


if __name__ == "__main__":
    releases, listings = zip(*sorted(map(ask, sys.argv[1:])), strict=True)
    listings, types, kernels = list(map(merged, listings)), {}, []
    for kernel in sorted(set().union(*listings)):
        variables = {name: types.setdefault(listed, len(types)) for name, listed in kernel[-1]}
        for has_it, run in groupby(range(len(releases)), [kernel in listing for listing in listings].__getitem__):
            if has_it:
                positions = list(run)
                kernels.append([positions[0], positions[-1], *kernel[:-1], variables])
    parts = {"releases": releases, "types": types, "kernels": kernels}
    lines = {name: ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows) for name, rows in parts.items()}
    Path(str(TABLE)).write_text("{" + ",\n".join(f'"{name}": [\n{rows}\n]' for name, rows in lines.items()) + "}\n")
