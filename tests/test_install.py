"""The package as users get it: in a new virtualenv, outside the checkout, with no `dot` on PATH."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import bounds

pytestmark = pytest.mark.install
CHECKOUT = Path(__file__).resolve().parents[1]

MAIN_JOB = '''
import importlib.resources, shutil, sys
import graphkit as gk
from graphkit.examples import EXAMPLES

assert shutil.which("dot") is None
assert gk.__file__.startswith(sys.prefix)
assert importlib.resources.files("graphkit").joinpath("py.typed").is_file()
drawings = [gk.example(name).draw().svg for name in EXAMPLES]
assert all("<text" in svg and "Graphviz failed" not in svg for svg in drawings)
assert any(found.severity == "error" for found in gk.example("loop").diagnose())
bench = gk.inspect(gk.example("loop"))
bench.fix()
assert gk.verify(gk.example("loop"), bench.model).status == "same"
bench.model.draw().save("fixed.html")
bench.model.save("fixed.onnx")
assert gk.verify(bench.model, gk.load("fixed.onnx")).status == "same"

model = gk.load("""<ir_version: 8, opset_import: ["": 17]> g (float[n] x) => (float[n] y) {
    a = Identity(x)  b = Relu(a)  y = Sqrt(b) }""")
simple = model.apply("simplify")
assert list(simple.nodes()["op"]) == ["Relu", "Sqrt"] and gk.verify(model, simple).status == "same"
part = gk.reduce(model, lambda part: "Sqrt" in set(part.nodes()["op"]))
assert list(part.nodes()["op"]) == ["Sqrt"]
'''
# Its IR version, its opset and this type of Range are newer than onnx 1.20, and not than onnxruntime.
AHEAD_OF_ONNX = """
import graphkit as gk
model = gk.load('<ir_version: 14, opset_import: ["": 27]> g (float16 a) => (float16[n] y) { y = Range(a, a, a) }')
assert not [found for found in model.diagnose() if found.severity == "error"]
"""
PROVIDERS = "import onnxruntime; print(onnxruntime.get_available_providers())"


class Environment:
    """uv makes it and brings the large libraries, which takes pip a minute."""

    def __init__(self, folder, *packages):
        self.folder = folder
        self.scripts = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
        self.uv("venv", "--python", sys.executable, "venv")
        self.uv("pip", "install", "pip", *packages)

    def uv(self, *arguments, cwd=None):
        return self.run(sys.executable, "-m", "uv", *arguments, cwd=cwd, UV_PYTHON=str(self.folder / "venv"))

    def pip(self, *arguments, cwd=None):
        return self.run(self.scripts / "python", "-m", "pip", *arguments, cwd=cwd)

    def bare(self, program, *arguments, status=0):
        return self.run(self.scripts / program, *arguments, status=status, PATH=str(self.scripts))

    def run(self, *command, cwd=None, status=0, **variables):
        variables = os.environ | {"PYTHONPATH": ""} | variables
        done = subprocess.run(command, capture_output=True, text=True, cwd=cwd or self.folder, env=variables)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def does_the_main_job(self):
        said = self.bare("python", "-c", MAIN_JOB)
        said += self.bare("graphkit", "check", "fixed.onnx")
        said += self.bare("graphkit", "survey", "fixed.onnx")
        assert "Warning:" not in said and "[E:onnxruntime" not in said


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """By way of a source archive, as a release is built."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "uv", "build", "--quiet", "--out-dir", folder, CHECKOUT], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture
def git_url():
    if not (CHECKOUT / ".git").exists() or shutil.which("git") is None:
        pytest.skip("this is not a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", ["wheel", "git_url"])
@pytest.mark.parametrize("libraries", ["lowest", "newest"])
def test_the_main_job_runs_after_an_install(libraries, source, request, tmp_path):
    requirement = request.getfixturevalue(source)
    if libraries == "lowest":
        environment = Environment(tmp_path, *bounds.pins(extras=()))
        environment.pip("install", requirement)
        environment.bare("python", bounds.__file__, "--check")
    elif source == "wheel":
        environment = Environment(tmp_path, requirement)
    else:
        environment = Environment(tmp_path)
        environment.pip("install", "--no-compile", requirement)
    environment.does_the_main_job()


def documented(page, start):
    """The arguments of the command that keeps another onnxruntime, as a page gives it."""
    text = (CHECKOUT / page).read_text(encoding="utf-8")
    return shlex.split(re.search(rf"(?m)^{start} (install .*keep-onnxruntime.*)", text)[1], comments=True)


def test_the_readmes_command_leaves_the_gpu_build_alone(tmp_path):
    environment = Environment(tmp_path, "onnxruntime-gpu")
    environment.pip(*documented("README.md", "pip"), "--no-compile", cwd=CHECKOUT)
    assert "CUDA" in environment.bare("python", "-c", PROVIDERS)
    environment.pip("check")
    environment.does_the_main_job()


def test_an_overwritten_gpu_build_is_reported_once_and_the_cure_works(git_url, wheel, tmp_path):
    environment = Environment(tmp_path, "onnxruntime-gpu")
    *arguments, requirement = documented("docs/install.md", "uv pip")
    environment.uv("pip", *arguments, requirement.replace("git+URL", git_url))
    assert "CUDA" in environment.bare("python", "-c", PROVIDERS)
    environment.bare("python", "-c", "import graphkit as gk; gk.example('loop').fix().save('fixed.onnx')")

    environment.uv("pip", "install", wheel)
    assert "CUDA" not in environment.bare("python", "-c", PROVIDERS)
    warning = environment.bare("graphkit", "run", "fixed.onnx")
    assert warning.count("To keep onnxruntime-gpu") == 1

    uninstall, reinstall = map(shlex.split, re.findall(r"(?m)^ +(python -m pip .*)", warning))
    environment.bare(*uninstall)
    assert shlex.join(reinstall) in environment.bare("python", "-c", "import graphkit", status=1)
    environment.bare(*reinstall)
    assert "CUDA" in environment.bare("python", "-c", PROVIDERS)
    assert "onnxruntime-gpu" not in environment.bare("graphkit", "run", "fixed.onnx")


def test_an_onnx_that_would_save_wrong_types_is_refused_and_a_later_one_works(wheel, tmp_path):
    environment = Environment(tmp_path, wheel)
    environment.uv("pip", "install", "onnx==1.17.0")
    refusal = environment.bare("python", "-c", "import graphkit", status=1)
    assert f"ImportError: graphkit needs onnx {bounds.lowest()['onnx']} or later, not 1.17.0" in refusal
    environment.uv("pip", "install", "onnx==1.20.0")  # Its schemas cannot list an operand's types.
    environment.bare("python", "-c", "import graphkit as gk; gk.example('loop').fix().apply('set_opset', version=17)")
    environment.bare("python", "-c", AHEAD_OF_ONNX)
