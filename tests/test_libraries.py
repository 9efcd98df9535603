"""What `import graphkit` says of the libraries that it finds. Stand-ins lie first on the path; none is imported."""

import os
import subprocess
import sys
import zipfile
from importlib import import_module
from pathlib import Path

import onnx
import pytest

import graphkit as gk
from graphkit import libraries
from tests import bounds

CHECKOUT = Path(__file__).resolve().parents[1]
LOWEST = bounds.lowest(extras=())


@pytest.fixture
def install(tmp_path):
    def write(name, version, package=None):
        package = package or name
        (tmp_path / package).mkdir(parents=True, exist_ok=True)
        (tmp_path / package / "__init__.py").write_text("raise SystemExit('imported')")
        metadata = tmp_path / f"{name.replace('-', '_')}-{version}.dist-info"
        metadata.mkdir()
        (metadata / "RECORD").write_text(f"{package}/__init__.py,,\n")

    return write


def said(folder, *flags, before=""):
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), str(CHECKOUT)])}
    command = [sys.executable, "-P", *flags, "-c", f"{before}\nimport graphkit"]
    return subprocess.run(command, env=variables, capture_output=True, text=True).stderr


def test_the_bounds_are_those_of_pyproject():
    assert all(bound == LOWEST[name] for name, (bound, _, _) in libraries._CHECKED.items())


@pytest.mark.parametrize(
    ("name", "version", "package"),
    [
        ("onnx", "1.17.0", "onnx"),
        ("onnx", "1.9.0", "onnx"),
        ("numpy", "1.21.6", "numpy"),
        ("protobuf", "3.20.3", "google/protobuf"),
        ("onnxruntime-gpu", "1.16.3+cu118", "onnxruntime"),
    ],
)
def test_an_old_library_is_refused_with_the_cure(name, version, package, install, tmp_path):
    install(name, version, package)
    bound = LOWEST[name.removesuffix("-gpu")]
    refusal = said(tmp_path)
    assert f"ImportError: graphkit needs {name} {bound} or later, not {version}." in refusal
    assert refusal.endswith(f'pip install "{name}>={bound}"\n')


@pytest.mark.parametrize("version", [LOWEST["onnx"], f"{LOWEST['onnx']}.0rc1", "1.100.0.dev20260101", "2", "0.0.0"])
def test_a_library_within_its_bound_passes_and_is_not_imported(version, install, tmp_path):
    install("onnx", version)
    assert said(tmp_path) == ""


def test_metadata_that_an_upgrade_left_behind_does_not_count(install, tmp_path):
    install("onnx", "1.9.0")
    install("onnx", "1.30.0")
    assert said(tmp_path) == ""


def test_the_newest_metadata_of_onnxruntime_counts(install, tmp_path):
    install("onnxruntime", "1.9.0")
    install("onnxruntime", "1.23.0.dev20250101+cu12")
    assert said(tmp_path) == ""


@pytest.mark.parametrize("name", sorted(libraries._CHECKED.keys() - {"numpy", "onnx"}))
def test_each_library_states_its_version_where_it_is_looked_for(name, monkeypatch):
    """Of NumPy and onnx only some releases do; for the others the metadata counts."""
    module = import_module(libraries._CHECKED[name][1])
    version = module.__version__
    monkeypatch.delattr(module, "__version__")
    monkeypatch.setattr(libraries, "_distributions", lambda *_: [])
    assert libraries._installed(name) == (name, version)


@pytest.mark.parametrize(("name", "listed"), [("onnx", "1.30.0"), ("onnx-weekly", "1.17.0.dev1"), ("other", "1")])
def test_the_files_count_whatever_the_metadata_says(name, listed, install, tmp_path):
    install(name, listed, "onnx")
    (tmp_path / "onnx" / "version.py").write_text('version = "1.17.0"')
    assert "not 1.17.0" in said(tmp_path)


def test_an_old_build_that_overwrote_a_newer_one_is_refused(install, tmp_path):
    install("onnxruntime", "1.30.0")
    install("onnxruntime-gpu", "1.16.3", "onnxruntime")
    (tmp_path / "onnxruntime" / "__init__.py").write_text('__version__ = "1.16.3"')
    assert said(tmp_path).endswith(f'install "onnxruntime-gpu>={LOWEST["onnxruntime"]}"\n')


def test_a_zip_of_the_package_knows_the_bounds(install, tmp_path):
    install("onnx", "1.17.0")
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        for name in ("__init__", "errors", "libraries"):
            archive.write(CHECKOUT / "graphkit" / f"{name}.py", f"graphkit/{name}.py")
    assert "not 1.17.0" in said(tmp_path, before=f"import sys; sys.path.insert(0, {archive.filename!r})")


@pytest.mark.parametrize("start", [["-m", "graphkit"], ["bin/graphkit"]])
def test_the_command_refuses_without_a_traceback_and_not_as_for_a_faulty_model(start, install, tmp_path):
    install("onnx", "1.17.0")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "graphkit").write_text("from graphkit.cli import main")
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(CHECKOUT)])}
    command = [sys.executable, *start, "check", "model.onnx"]
    done = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr[:20]) == (2, "graphkit needs onnx ")


def test_a_kernel_that_holds_an_old_library_is_refused(tmp_path):
    assert "not 1.17.0" in said(tmp_path, before="import onnx; onnx.__version__ = '1.17.0'")


@pytest.mark.parametrize("build", ["onnxruntime-gpu", "onnxruntime-directml", "onnxruntime-openvino"])
def test_two_builds_are_reported_with_the_cure(build, install, tmp_path):
    install(build, "1.23.0", "onnxruntime")
    assert said(tmp_path) == ""
    install("onnxruntime", "1.30.0")
    warning = said(tmp_path)
    assert "Traceback" not in warning
    assert warning.count(f"--force-reinstall --no-deps {build}==1.23.0") == 1


def test_a_companion_of_onnxruntime_is_no_build(install, tmp_path):
    install("onnxruntime", "1.30.0")
    install("onnxruntime-genai", "0.9.0", "onnxruntime_genai")
    assert said(tmp_path) == ""


def test_without_onnxruntime_the_import_says_what_to_install(tmp_path):
    (tmp_path / "onnxruntime").mkdir()  # As an uninstall leaves it.
    assert said(tmp_path, "-S").endswith("pip install onnxruntime\n")


def test_an_element_type_of_a_later_onnx_is_named_and_saved_as_it_was(tmp_path):
    code = max(onnx.TensorProto.DataType.values()) + 1
    weight = onnx.TensorProto(name="w", data_type=code, dims=[8192], raw_data=bytes(range(256)) * 16)
    nodes = [onnx.helper.make_node("Cast", ["x"], ["h"], to=code), onnx.helper.make_node("Identity", ["h"], ["y"])]
    x, h, y, w = (onnx.helper.make_tensor_value_info(name, code, [8192]) for name in "xhyw")
    proto = onnx.helper.make_model(onnx.helper.make_graph(nodes, "g", [x], [y, w], [weight], value_info=[h]))
    onnx.save(proto, tmp_path / "new.onnx")
    model = gk.load(tmp_path / "new.onnx")
    assert sum(f"element type {code}, which onnx" in found.message for found in model.diagnose()) == 3
    assert model.to_onnx() == proto
    assert model.fix().to_onnx().graph == proto.graph
