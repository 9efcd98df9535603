"""No display of a verification shows its status without the warning before it and the caveats after it."""

import json
import re

import pytest

import graphkit as gk
from graphkit.display import VerificationView, verification
from graphkit.verification import Verification
from graphkit.verification.result import Divergence
from graphkit.workbench import session
from graphkit.workbench.snapshot import snapshot_html
from tests.workbench.helpers import chain

WARNING = "The second model does not run."
CAVEATS = tuple(f"Caveat {number} {'is long ' * 100}and ends." for number in range(4))


@pytest.fixture
def bench(monkeypatch):
    """Verified with no step taken, as with `expected=`."""

    def verify(before, after, **options):
        uids = (next(after.wiring.nodes()).uid,)
        told = {"warning": WARNING, "caveats": CAVEATS, "wrong": Divergence("v1", uids)}
        return Verification(before, after, "different", "It is off. " * 300, "reference", **told)

    monkeypatch.setattr(session, "verify", verify)
    bench = gk.inspect(chain(2))
    bench.verify(expected={})
    return bench


def assert_complete(text):
    assert text.startswith(WARNING)
    assert all(caveat in text for caveat in CAVEATS)


def words(html):
    return re.sub("<[^>]*>", "", html)


def test_a_cell(bench, monkeypatch):
    view = VerificationView(bench._session.verification)
    assert_complete(repr(view))
    assert_complete(words(view._repr_mimebundle_()["text/html"]))
    widgets = []
    monkeypatch.setattr(verification, "show_live", lambda widget, html, text: widgets.append(widget))
    view._ipython_display_()
    assert_complete(words(widgets[0].header))


def test_the_workbench_and_its_saved_output(bench):
    assert bench._summary["verification"]["warning"] == WARNING
    assert all(caveat in json.dumps(bench._summary) for caveat in CAVEATS)
    assert_complete(words(snapshot_html(bench._session)))


def test_the_report(bench, tmp_path):
    bench.save(tmp_path / "report.html")
    first_section = (tmp_path / "report.html").read_text(encoding="utf-8").split("<h2>")[1]
    assert_complete(words(first_section).removeprefix("Outputs"))


def test_a_step_drops_every_run_and_another_baseline_only_the_verification(bench):
    bench._session.try_in_runtime()
    bench.compare(chain(3))
    assert bench._summary["verification"] is None and bench._summary["findings"]["trial"]["tone"] == "good"
    bench.verify()
    bench.rename("v1", "middle")
    assert bench._summary["verification"] is None and bench._summary["findings"]["trial"] is None
