"""The record of CPU kernels, which stands in for the registry of a build such as onnxruntime-gpu."""

import json
from types import SimpleNamespace

import onnxruntime
import pytest

from graphkit.runtime.kernel_table import TABLE, cpu_kernels, recorded, registered, release_of
from tests import bounds
from tests.runtime.record_kernels import merged

RELEASES = [tuple(release) for release in json.loads(TABLE.read_bytes())["releases"]]


def test_the_record_agrees_with_the_installed_release():
    release = release_of(onnxruntime)
    if release in RELEASES:
        assert merged(recorded(release)) == merged(registered(onnxruntime))
    else:
        assert release > RELEASES[-1]


def test_the_record_has_each_release_from_the_lower_bound_on():
    major, minor = map(int, bounds.lowest()["onnxruntime"].split(".")[:2])
    assert [(major, minor + step) for step in range(len(RELEASES))] == RELEASES


@pytest.mark.parametrize(("version", "release"), [("1.23.2+cu118", (1, 23)), ("2.1.0", RELEASES[-1])])
def test_a_build_with_other_providers_is_not_asked(version, release):
    providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    build = SimpleNamespace(__version__=version, get_available_providers=lambda: providers)
    assert list(cpu_kernels(build)) == list(recorded(release))
