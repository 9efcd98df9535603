import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import onnx
import psutil
import pytest

import graphkit as gk
from graphkit.extend import Fact, graph_check, graph_pass, lowering, shape_rule
from graphkit.infer import registry as shape_registry
from graphkit.lower import registry as lowering_registry
from graphkit.rewrite import registry
from graphkit.runtime.process import Worker
from tests.formats.samples import small


@pytest.fixture
def fleet(tmp_path):
    (tmp_path / "deep").mkdir()
    onnx.save(small(), tmp_path / "a_sound.onnx")
    gk.example("loop").save(tmp_path / "b_loop.ONNX")
    (tmp_path / "c_cut.onnx").write_bytes(small().SerializeToString()[:40])
    (tmp_path / "notes.txt").write_text("not a model")
    unknown = small()
    unknown.graph.node[0].op_type = "Mystery"
    onnx.save(unknown, tmp_path / "deep" / "d_unknown.onnx")
    return tmp_path


def assert_fleet_rows(table):
    assert [os.path.basename(path) for path in table["path"]] == [
        "a_sound.onnx",
        "b_loop.ONNX",
        "c_cut.onnx",
        "d_unknown.onnx",
    ]
    sound, loop, cut, unknown = table.to_dict("records")
    assert (sound["format"], sound["opset"], sound["errors"]) == ("onnx", 18, 0)
    assert sound["size"] == small().ByteSize()
    assert sound["operators"] == dict.fromkeys(["Shifted", "If", "Relu", "Neg", "Add", "LeakyRelu"], 1)
    assert loop["errors"] > 0
    assert (loop["fix_clears"], unknown["fix_clears"]) == (True, False)
    assert "truncated" in cut["problem"]


def test_a_folder_gives_a_row_a_model(fleet):
    assert_fleet_rows(gk.survey(fleet, progress=False))


def test_any_executor_gives_the_same_rows(fleet):
    with ThreadPoolExecutor(2) as threads:
        assert_fleet_rows(gk.survey([fleet], threads, progress=False))


def test_a_dask_cluster_gives_the_same_rows(fleet):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        assert_fleet_rows(gk.survey(fleet, client.get_executor(), progress=False))


def test_a_broken_pool_costs_no_rows(fleet):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(os._exit, 1)
        assert_fleet_rows(gk.survey(fleet, pool, progress=False))


def test_a_remote_failure_is_a_row():
    class Failing(Executor):
        def submit(self, *_):
            future = Future()
            future.set_exception(MemoryError())
            return future

    assert list(gk.survey("elsewhere.onnx", Failing(), progress=False)["problem"]) == ["its worker failed: MemoryError"]


@pytest.fixture
def endless(fleet):
    """A named pipe: whoever opens it waits."""
    if not hasattr(os, "mkfifo"):
        pytest.skip("needs named pipes")
    os.mkfifo(fleet / "endless")
    return fleet / "endless"


def test_a_file_that_kills_its_worker_is_a_row(fleet, endless):
    def kill_the_reader():
        with endless.open("wb"):
            for _ in range(600):
                for child in psutil.Process().children(recursive=True):
                    if str(endless) in descriptors(child.pid):
                        child.send_signal(signal.SIGKILL)
                        return
                time.sleep(0.05)

    def descriptors(pid):
        return {os.path.realpath(entry.path) for entry in os.scandir(f"/proc/{pid}/fd")}

    if not os.path.isdir("/proc/self/fd"):
        pytest.skip("needs /proc to find the worker")
    threading.Thread(target=kill_the_reader, daemon=True).start()
    table = gk.survey([endless, fleet], progress=False)
    assert "worker died" in table["problem"][0]
    assert_fleet_rows(table[1:])


def test_a_file_that_hangs_its_worker_is_a_row(endless):
    assert list(gk.survey(endless, progress=False, timeout=1)["problem"]) == ["it took over 1 s"]


def test_a_missing_file_is_a_row_and_no_files_are_no_rows():
    assert gk.survey("missing.onnx", progress=False)["problem"].notna().all()
    assert gk.survey([], progress=False).empty


@pytest.mark.parametrize("arguments", [{"paths": 5}, {"executor": 4}, {"timeout": "long"}, {"timeout": 0}])
def test_a_wrong_argument_is_a_clear_error(arguments):
    with pytest.raises(gk.GraphkitError, match="takes"):
        gk.survey(**{"paths": "missing.onnx", **arguments})


def test_a_folder_that_cannot_be_listed_is_a_row(tmp_path, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied", path)

    with ThreadPoolExecutor(1) as executor, monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse)
        table = gk.survey(tmp_path, executor, progress=False)
    assert list(table["problem"]) == ["this folder cannot be listed"]


def test_pipes_in_a_folder_are_passed_over(endless):
    for name in ("server.log", "stream.onnx"):
        os.link(endless, endless.with_name(name))
    assert_fleet_rows(gk.survey(endless.parent, progress=False, timeout=60))


@pytest.fixture
def own_rules(tmp_path):
    """A folder of two models, and a function that registers a rule for each until the test ends."""
    (tmp_path / "a.pbtxt").write_text('op { input: "x" output: "y" type: "Peculiar" }')
    (tmp_path / "b.onnxtxt").write_text(
        '<ir_version: 8, opset_import: ["": 17, "own": 1]>'
        "g (float[3] x) => (float[3] y) { z = own.Odd(x) y = Add(x, z) }"
    )

    def register(size):
        shape_rule("Odd", domain="own")(lambda node, x: Fact(x.dtype, (len(size),)))
        lowering("caffe2", "Peculiar")(lambda b, node, x: b.op("Relu", x))

    yield register
    for rules in (shape_registry.RULES, shape_registry.USER_RULES):
        rules.pop(("own", "Odd"), None)
    lowering_registry._rules.pop(("caffe2", "Peculiar"), None)


def codes_here(folder):
    return [{finding.code for finding in gk.load(path).diagnose()} for path in sorted(folder.iterdir())]


@pytest.mark.parametrize("in_pool", [False, True])
def test_workers_use_the_callers_rules(own_rules, tmp_path, in_pool):
    without = codes_here(tmp_path)
    own_rules("four")
    assert all(old != new for old, new in zip(without, codes_here(tmp_path), strict=True))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        table = gk.survey(tmp_path, pool if in_pool else None, progress=False)
    assert list(map(set, table["findings"])) == codes_here(tmp_path)


@pytest.mark.parametrize("in_pool", [False, True])
def test_workers_use_the_callers_checks(tmp_path, monkeypatch, in_pool):
    monkeypatch.setattr(registry, "USER_CHECKS", {})
    monkeypatch.setattr(registry, "PASSES", dict(registry.PASSES))

    @graph_pass("Relu")
    def replace_relu(node, graph):
        return None

    @graph_check("Relu", severity="error", fix="replace_relu")
    def no_relu(node, graph):
        return "the target has no Relu"

    (tmp_path / "a.onnxtxt").write_text(
        '<ir_version: 8, opset_import: ["": 17]> g (float[3] x) => (float[3] y) { y = Relu(x) }'
    )
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        (row,) = gk.survey(tmp_path, pool if in_pool else None, progress=False).itertuples()
    assert (row.findings, row.errors, row.fix_clears) == (("no-relu",), 1, False)


def test_a_rule_that_cannot_travel_is_a_warning(own_rules):
    own_rules([threading.Lock()])
    with pytest.warns(UserWarning, match="without your shape rule for Odd"):
        gk.survey([], progress=False)


def test_a_workers_start_is_not_the_files_time(fleet, monkeypatch):
    call, timeouts = Worker.call, {}

    def recorded(worker, function, *arguments, timeout):
        result = call(worker, function, *arguments, timeout=timeout)
        timeouts[timeout] = call(worker, eval, "set(__import__('sys').modules)", timeout=60)
        return result

    monkeypatch.setattr(Worker, "call", recorded)
    gk.survey(fleet / "b_loop.ONNX", progress=False, timeout=77)
    during_the_file = timeouts.pop(77) - set().union(*timeouts.values())
    assert not {"onnxruntime", "pandas", "graphkit.repairs.operators.schema"} & during_the_file


def test_a_daemonic_process_can_survey(fleet):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_fleet_rows(pool.apply(gk.survey, [fleet], {"progress": False}))
