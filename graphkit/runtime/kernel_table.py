"""The CPU kernels of onnxruntime: from its registry, or for a build with other providers from a record of that.

To list its kernels, onnxruntime starts every provider of the build, and it crashes the process if one lacks its
libraries or its device. All builds of a release share their CPU kernels, so the plain build's stand in.
"""

import json
from collections.abc import Iterator
from importlib.resources import files
from typing import Any, TypeAlias

# Domain, operator, first and last opset, and the types for each type variable.
Row: TypeAlias = tuple[str, str, int, int, dict[str, list[str]]]

TABLE = files("graphkit.runtime") / "cpu_kernels.json"
_HARMLESS = {"CPUExecutionProvider", "AzureExecutionProvider"}


def release_of(onnxruntime: Any) -> tuple[int, ...]:
    return tuple(map(int, onnxruntime.__version__.split(".")[:2]))


def cpu_kernels(onnxruntime: Any) -> Iterator[Row]:
    if _HARMLESS.issuperset(onnxruntime.get_available_providers()):
        return registered(onnxruntime)
    return recorded(release_of(onnxruntime))


def registered(onnxruntime: Any) -> Iterator[Row]:
    for kernel in onnxruntime.capi.onnxruntime_pybind11_state.get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider":
            first, last = kernel.version_range
            yield kernel.domain, kernel.op_name, first, last, kernel.type_constraints


def recorded(release: tuple[int, ...]) -> Iterator[Row]:
    """A release that is newer than the record gets the last one's."""
    table = json.loads(TABLE.read_bytes())
    position = max(sum(tuple(one) <= release for one in table["releases"]) - 1, 0)
    for since, until, domain, op, first, last, variables in table["kernels"]:
        if since <= position <= until:
            yield domain, op, first, last, {name: table["types"][place] for name, place in variables.items()}
