"""Tries the rules on every node, round after round, until none applies."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, partial

from graphkit.errors import GraphkitError
from graphkit.ir import Document, Namespace, Node, Scope
from graphkit.ir.collector import collector_paused
from graphkit.ir.inheritance import with_inherited_origins
from graphkit.messages import did_you_mean
from graphkit.repairs.simplify import rules, steps  # noqa: F401  The rules register themselves.
from graphkit.repairs.simplify.commit import commit
from graphkit.repairs.simplify.draft import Draft
from graphkit.repairs.simplify.registry import RULES, Rule
from graphkit.repairs.simplify.report import Report
from graphkit.repairs.simplify.screening import soundly_wired
from graphkit.repairs.simplify.site import Site
from graphkit.rewrite.rewriter import Refusal

_MAX_ROUNDS = 200
_MAX_REWRITES_IN_PLACE = 10_000


@collector_paused()
def simplified(document: Document, skip: Iterable[str] | str) -> tuple[Document, list[str]]:
    """The same document if no rule applies, and what to tell the user."""
    run = _Run(document, _skipped(skip))
    result = run.finished()
    if not run.report.total:
        return document, run.report.lines(document, document)
    result = with_inherited_origins(document, result, run.made_for)
    return result, run.report.lines(document, result)


def _skipped(skip: Iterable[str] | str) -> set[str]:
    names = [skip] if isinstance(skip, str) or not isinstance(skip, Iterable) else list(skip)
    for name in names:
        if not isinstance(name, str):
            raise GraphkitError(f"skip takes the names of rules, not {name!r}")
        if name not in RULES:
            advice = did_you_mean(name, RULES) or f"; it has {', '.join(sorted(RULES))}"
            raise GraphkitError(f"simplify has no rule called {name!r}{advice}")
    return set(names)


def _rules_for(skipped: set[str], op: str) -> list[Rule]:
    usable = (one for one in RULES.values() if one.rewrite and one.name not in skipped)
    return sorted((one for one in usable if op in one.ops or not one.ops), key=lambda one: one.order)


class _Run:
    def __init__(self, document: Document, skipped: set[str]) -> None:
        self.report = Report()
        self.made_for: dict[int, Node] = {}
        self._skipped, self._names = skipped, Namespace.of(document)
        self._rules_for = cache(partial(_rules_for, skipped))
        self._start(document, 0)

    def _start(self, document: Document, spare_bytes: int) -> None:
        draft = self._draft = Draft(soundly_wired(document, self._names), self._names)
        draft.spare_bytes = spare_bytes
        draft.stores_constants = steps.STORE_CONSTANTS not in self._skipped
        draft.merges_constants = steps.MERGE_CONSTANTS not in self._skipped

    def finished(self) -> Document:
        """The last round starts from fresh facts and changes nothing, so simplifying again would not either."""
        for _ in range(_MAX_ROUNDS):
            before = self.report.total
            self._round()
            if self.report.total == before:
                break
        else:
            raise RuntimeError(f"the rules never finish; the last to apply was {self.report.latest}")
        draft = self._draft
        self.report.left = draft.screening.reasons + Counter({"given operands that do not fit": len(draft.faulty)})
        document = draft.document()
        draft.close()
        if steps.DROP_DEAD_CODE not in self._skipped:
            document = steps.without_uncalled_functions(document)
            self.report.add(steps.DROP_DEAD_CODE, len(draft.wiring.bodies) - len(document.functions), "function")
        return document

    def _round(self) -> None:
        self._step(steps.DROP_DEAD_CODE, steps.drop_dead_code)
        self._step(steps.MERGE_CONSTANTS, steps.merge_constants)
        self._step(steps.STORE_CONSTANTS, steps.store_constants)
        draft = self._draft
        draft.infer()
        if steps.TAKE_BRANCH not in self._skipped and (taken := steps.take_branches(draft)):
            for node in taken[1]:
                self.report.note(steps.TAKE_BRANCH, node)
            self._start(taken[0], draft.spare_bytes)
            return
        for scope in (draft.wiring.main, *draft.wiring.bodies.values()):
            self._sweep(scope)

    def _step(self, name: str, step: Callable[[Draft], dict[str, int]]) -> None:
        if name not in self._skipped:
            for kind, count in step(self._draft).items():
                self.report.add(name, count, kind)

    def _sweep(self, scope: Scope) -> None:
        draft, site = self._draft, None
        for slot in draft.slots[scope]:
            place = rewrites = 0
            while place < len(slot):
                node = slot[place]
                if draft.is_plain(node):
                    site = Site(draft, node) if site is None else site.moved_to(node)
                    if self._rewrite(node, site):
                        if (rewrites := rewrites + 1) > _MAX_REWRITES_IN_PLACE:
                            raise RuntimeError(f"{self.report.latest} never finishes with {node.label}")
                        place = 0  # What stood before it in the slot may have gone.
                        continue
                for child in draft.wiring.children.get(node, ()) if node.attributes else ():
                    self._sweep(child)
                place += 1

    def _rewrite(self, node: Node, site: Site) -> bool:
        for one in self._rules_for(node.op):
            assert one.rewrite is not None
            try:
                if (result := one.rewrite(node, site)) is not None:
                    donor = self.made_for.get(node.uid, node)
                    for new in commit(site, result):
                        self.made_for.setdefault(new.uid, donor)
                    self.report.note(one.name, node)
                    return True
            except Refusal:
                pass
            if site.emitted or site.replaced or site.step_opset != site.target:
                site.reset()
        return False
