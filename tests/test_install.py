"""The package as users get it: in a new virtualenv, outside the checkout, with no `dot` on PATH."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.install
CHECKOUT = Path(__file__).resolve().parents[1]

MAIN_JOB = """
import importlib.resources, shutil, sys
import graphkit as gk
from graphkit.examples import EXAMPLES

assert shutil.which("dot") is None
assert gk.__file__.startswith(sys.prefix)
assert importlib.resources.files("graphkit").joinpath("py.typed").is_file()
assert all("<text" in gk.example(name).draw().svg for name in EXAMPLES)
bench = gk.inspect(gk.example("loop"))
bench.fix()
assert gk.verify(gk.example("loop"), bench.model).status == "same"
bench.model.draw().save("fixed.html")
bench.model.save("fixed.onnx")
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, with_pip=True)
    return folder / ("Scripts" if os.name == "nt" else "bin")


def from_wheel(folder):
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", CHECKOUT)
    return next((folder / "dist").glob("*.whl"))


def from_git(_):
    if not (CHECKOUT / ".git").exists() or shutil.which("git") is None:
        pytest.skip("this is not a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("requirement", [from_wheel, from_git])
def test_the_main_job_runs_after_an_install(requirement, scripts, tmp_path):
    run(scripts / "python", "-m", "pip", "uninstall", "--yes", "graphkit-onnx", cwd=tmp_path)
    run(scripts / "python", "-m", "pip", "install", requirement(tmp_path), cwd=tmp_path)
    bare = {"env": os.environ | {"PATH": str(scripts), "PYTHONPATH": ""}, "cwd": tmp_path}
    run(scripts / "python", "-c", MAIN_JOB, **bare)
    run(scripts / "graphkit", "check", "fixed.onnx", **bare)
    run(scripts / "graphkit", "survey", ".", **bare)
