"""A model lives while Python refers to it or an output shows it, in a real kernel."""

import ast
import gc
import weakref

import pytest
from ipywidgets.widgets.widget import _instances
from jupyter_client.manager import KernelManager

import graphkit as gk

SETUP = """
import dataclasses, weakref, ipywidgets, graphkit as gk
from IPython.display import clear_output, display
from graphkit.model import analysis_of

class Name(str):
    "Lives as long as the document, or any edit of it."

def model():
    name = Name("loop")
    documents.append(weakref.ref(name))
    return gk.Model(dataclasses.replace(analysis_of(gk.example("loop")).document, name=name))
"""


@pytest.fixture(scope="module")
def client():
    manager = KernelManager()
    manager.start_kernel()
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(180)
        client.execute_interactive(SETUP, timeout=180)
        yield client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.fixture
def run(client, request):
    def run(code, cell="first"):
        """Runs a cell as JupyterLab does, and tells which of the test's models are alive."""
        expressions = {"alive": "[n for n, document in enumerate(documents) if document()]"}
        content = {"code": code, "silent": False, "store_history": True, "user_expressions": {}}
        message = client.session.msg("execute_request", content, metadata={"cellId": f"{request.node.name} {cell}"})
        client.shell_channel.send(message)
        reply = client.get_shell_msg(timeout=180)["content"]
        assert reply["status"] == "ok", reply
        reply = client.execute("", silent=True, user_expressions=expressions, reply=True, timeout=180)["content"]
        return ast.literal_eval(reply["user_expressions"]["alive"]["data"]["text/plain"])

    run("documents = []")
    return run


@pytest.mark.parametrize(
    "code", ["display(model())", "display(gk.inspect(model()))", "bench = gk.inspect(model()); display(bench)"]
)
def test_a_cell_that_runs_again_frees_only_what_it_showed(run, code):
    run("display(model())", cell="other")
    assert [run(code) for _ in range(3)] == [[0, 1], [0, 2], [0, 3]]


@pytest.mark.parametrize("code", ["model()", "gk.inspect(model())"])
def test_last_values_stay_only_as_ipythons_three_underscores(run, code):
    assert [run(code) for _ in range(6)][-1] == [3, 4, 5]


def test_clearing_frees_what_was_cleared(run):
    assert run("for _ in range(3):\n  clear_output()\n  display(model())") == [2]
    assert run("for _ in range(3):\n  display(model())\n  clear_output(wait=True)", cell="waiting") == [2, 5]


def test_an_output_widget_is_a_place_of_its_own(run):
    assert run("out = ipywidgets.Output()\nwith out: display(model())\ndisplay(model())\nclear_output()") == [0]
    assert run("display(model())") == [0, 2]
    assert run("out.clear_output()", cell="other") == [2]


def test_a_workbench_in_a_variable_outlives_its_output(run):
    run("kept = gk.inspect(model()); display(kept)")
    assert run("kept.fix(); assert kept.comm is not None") == [0]


def test_a_dropped_workbench_leaves_nothing():
    gc.collect()
    before = set(_instances)
    bench = weakref.ref(gk.inspect(gk.example("loop")))
    gc.collect()
    assert bench() is None
    assert set(_instances) == before
