"""Tries the rules on every node, round after round, until none applies."""

from collections import Counter
from collections.abc import Iterator, Sequence

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.infer.engine import Engine
from graphkit.ir import Document, Namespace, Node, Scope, Wiring
from graphkit.ir.built_in import opened
from graphkit.ir.inheritance import with_inherited_origins
from graphkit.messages import counted, did_you_mean
from graphkit.ops.versions import history
from graphkit.repairs.simplify import rules  # noqa: F401  They register themselves.
from graphkit.repairs.simplify.commit import commit
from graphkit.repairs.simplify.draft import Draft
from graphkit.repairs.simplify.registry import RULES
from graphkit.repairs.simplify.site import Site
from graphkit.rewrite.rewriter import Refusal
from graphkit.rewrite.runner import MAX_ROUNDS

_MAX_REWRITES_IN_PLACE = 1000


def simplified(analysis: Analysis, skip: Sequence[str]) -> Iterator[Document | str]:
    for name in skip:
        if name not in RULES:
            raise GraphkitError(f"simplify has no rule called {name!r}{did_you_mean(name, RULES)}")
    document, run = analysis.document, _Run(skip)
    names = Namespace.of(document)
    for _ in range(MAX_ROUNDS):
        engine = Engine(wiring := Wiring(document))
        facts = opened(engine.symbols.input_facts(document.graph.inputs))
        inputs = {value: fact for value, fact in zip(wiring.main.inputs, facts, strict=True) if not value.tensor}
        odd = {node for node in wiring.nodes() if node.domain or not history(node.op)}
        draft = Draft(engine.analysis(inputs), engine.symbols, names, odd)
        before = run.counts.total()
        run.sweep(draft, wiring.main)
        if run.counts.total() == before:
            break
        document = draft.document()
    if run.counts:
        yield with_inherited_origins(analysis.document, document, run.made_for)
        yield from (f"{name}: {counted(count, 'node')}" for name, count in run.counts.items())


class _Run:
    def __init__(self, skip: Sequence[str]) -> None:
        self.rules = sorted((one for one in RULES.values() if one.name not in skip), key=lambda one: one.order)
        self.counts: Counter[str] = Counter()
        self.made_for: dict[int, Node] = {}

    def sweep(self, draft: Draft, scope: Scope) -> None:
        seen: set[Node] = set()
        for slot in draft.slots[scope]:
            for _ in range(_MAX_REWRITES_IN_PLACE):
                if (node := next((node for node in slot if node not in seen), None)) is None:
                    break
                seen.add(node)
                if draft.is_plain(node):
                    self._visit(draft, node)
            else:
                raise RuntimeError(f"the rules never finish with {slot[-1].label}")

    def _visit(self, draft: Draft, node: Node) -> None:
        site = Site(draft, node)
        for one in self.rules:
            if one.rewrite is None or (one.ops and node.op not in one.ops):
                continue
            try:
                if (result := one.rewrite(node, site)) is not None:
                    donor = self.made_for.get(node.uid, node)
                    self.made_for.update((new.uid, donor) for new in commit(site, result))
                    self.counts[one.name] += 1
                    return
            except Refusal:
                pass
            site.reset()
