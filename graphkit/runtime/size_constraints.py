"""What seeded sizes must meet, and what they had better meet so that a trial tests something."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

from graphkit.infer.analysis import Analysis
from graphkit.infer.requirements import requirements
from graphkit.infer.requirements.clauses import Clause, clause_of, holds
from graphkit.infer.requirements.comparisons import Comparison
from graphkit.infer.requirements.stated import kept_conditions
from graphkit.ir import Expr
from graphkit.ir.dims import evaluated, lowest, sub
from graphkit.ops.traits import BROADCASTING, POOLS

Sizes: TypeAlias = Mapping[str, int]

REFUSAL_COST = 100  # Outweighs any number of sizes that are merely empty.
_BRANCH_COST = 10


class Constraint(NamedTuple):
    clause: Clause
    names: frozenset[str]
    weight: int

    def cost(self, sizes: Sizes) -> int:
        """The conditions say nothing of empty inputs."""
        return 0 if not all(sizes[name] for name in self.names) or holds(self.clause, sizes) else self.weight

    def numbers(self, sizes: Sizes) -> Iterator[int]:
        """Those that a size may have to match."""
        for term in self.clause:
            yield from (near for name, allowed in term.members.items() for near in allowed.around(sizes[name]))
            sides = (evaluated(side, sizes) for one in term.comparisons for side in (one.left, one.right))
            yield from (side for side in sides if isinstance(side, int))


def constraints_of(analysis: Analysis, symbols: frozenset[str]) -> list[Constraint]:
    """The model's conditions and its source program's, and that no output and no pooling's result is empty."""
    conditions = requirements(analysis).conditions
    found = [Constraint(one.clause, one.names, _BRANCH_COST if one.when else REFUSAL_COST) for one in conditions]
    found += [Constraint(one.clause, one.names, _BRANCH_COST) for one in kept_conditions(analysis)]
    facts = [analysis.fact(value) for value in analysis.wiring.main.results]
    facts += [
        fact for one in analysis.demands if one.node.op in POOLS and not one.when for fact in analysis.outputs(one.node)
    ]
    sizes = dict.fromkeys(size for fact in facts for size in fact.shape or () if isinstance(size, Expr))
    found += [Constraint(clause_of([Comparison(size, ">=", 1)]), size.names, 1) for size in sizes if lowest(size) < 1]
    return [one for one in found if one.names and one.names <= symbols]


def paired_gaps(analysis: Analysis, symbols: frozenset[str]) -> list[Expr]:
    """The differences between sizes that the nodes pair up. Those that broadcast count as equal, as 1 tests little."""
    faulty = {conflict.node for conflict in analysis.conflicts}
    gaps = []
    for demand in analysis.demands:
        is_plain = demand.kind == "need" and not demand.when and all(case[1] != "!=" for case in demand.cases)
        if is_plain and demand.cases[0][1] == "==" and demand.node not in faulty:
            gaps.append(sub(demand.cases[0][0], demand.cases[0][2]))
    aliases = {name: size for name in analysis.origins if (size := _broadcast_operand(analysis, name))}
    known = (evaluated(gap, aliases) for gap in dict.fromkeys(gaps))
    return [gap for gap in known if isinstance(gap, Expr) and gap.names <= symbols]


def _broadcast_operand(analysis: Analysis, name: str) -> Expr | None:
    """What many sizes broadcast to gets a fresh name. If they are equal it is any of them."""
    origin = analysis.origins[name]
    if origin.node is None or origin.node not in analysis.wiring.reads or origin.node.op not in BROADCASTING:
        return None
    axis = origin.axis - (analysis.outputs(origin.node)[0].rank or 0)
    sizes = (fact.size(axis) for fact in analysis.inputs(origin.node))
    return next((size for size in sizes if isinstance(size, Expr) and lowest(size) >= 1), None)
