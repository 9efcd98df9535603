import multiprocessing
import os
import subprocess
import sys
import threading
import time

import pytest

from graphkit.errors import GraphkitError
from graphkit.runtime.backends import runtime_named
from graphkit.runtime.process import ProcessLost, WorkerPool, isolated


def test_the_call_runs_elsewhere_and_its_printing_does_no_harm():
    assert isolated(os.write, 1, b"noise\n", timeout=60) == 6
    assert isolated(os.getpid, timeout=60) != os.getpid()


def test_a_crash_or_a_hang_costs_only_that_process():
    with pytest.raises(ProcessLost, match="exit code 3") as crash:
        isolated(os._exit, 3, timeout=60)
    with pytest.raises(ProcessLost, match="stopped after") as hang:
        isolated(time.sleep, 600, timeout=0.1)
    assert (crash.value.timed_out, hang.value.timed_out) == (False, True)
    assert isolated(abs, -1, timeout=60) == 1


def test_a_bug_in_the_worker_comes_with_its_traceback(monkeypatch):
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        isolated(divmod, 1, 0, timeout=60)
    monkeypatch.delenv("GRAPHKIT_STRICT")
    with pytest.raises(ProcessLost, match=r"(?s)bug in graphkit.*Traceback.*ZeroDivisionError"):
        isolated(divmod, 1, 0, timeout=60)


def test_a_pool_reuses_a_worker_and_ends_even_a_busy_one():
    pool = WorkerPool()
    with pool.worker() as first:
        pass
    with pool.worker() as second, pytest.raises(ProcessLost, match="was ended"):
        threading.Timer(0.1, pool.close).start()
        second.call(time.sleep, 600, timeout=60)
    assert first is second


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("from graphkit.runtime.process import isolated\nprint(isolated(abs, -7, timeout=60))")
    assert subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout == "7\n"


def test_a_daemonic_worker_can_call():
    call = "from graphkit.runtime.process import isolated; assert isolated(abs, -7, timeout=60) == 7"
    worker = multiprocessing.get_context("spawn").Process(target=exec, args=[call], daemon=True)
    worker.start()
    worker.join()
    assert worker.exitcode == 0


def test_a_refusal_and_a_shortage_keep_their_kind():
    with pytest.raises(GraphkitError, match="there is no runtime") as refusal:
        isolated(runtime_named, "abacus", timeout=60)
    with pytest.raises(ProcessLost, match="it ended with FileNotFoundError") as shortage:
        isolated(os.stat, "no such file", timeout=60)
    assert not (isinstance(refusal.value, ProcessLost) or shortage.value.crashed or shortage.value.timed_out)
