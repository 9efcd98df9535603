"""The ways to free each size that a model has built in, as far as its graph shows them. Nothing is run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from graphkit.formats.onnx.writer import value_info_proto
from graphkit.infer import analyze
from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.infer.call import with_dim
from graphkit.infer.declarations import SIZE_REFUSED
from graphkit.infer.what_if import supposing
from graphkit.ir import Dim, Document, Expr, Fact, GraphEdit, Node, Patch, Scope, Value, ValueInfo
from graphkit.ops.traits import RECURRENT
from graphkit.repairs.batch.layouts import BatchDim, Mixing, Obstacle, at
from graphkit.repairs.batch.lengths import LengthWalk, follow_lengths
from graphkit.repairs.batch.made_for import OpenSize, OpenSizes, stored_shape
from graphkit.repairs.batch.samples import BatchWalk
from graphkit.repairs.batch.walk import Walk
from graphkit.repairs.queries import follows_inputs
from graphkit.rewrite.cleanup import batched

_MAX_SPLITS = 8  # Each costs a walk and an inference.


@dataclass(frozen=True)
class Plan:
    """One reading of the graph. `pins` has the exported number of these `sizes`, and of those freed separately."""

    open: OpenSizes
    sizes: Sequence[OpenSize]
    pins: Mapping[str, int]
    walk: Walk
    mixing: tuple[Node, Obstacle] | None = None  # What showed a batch to be no batch.

    @property
    def is_batch(self) -> bool:
        return isinstance(self.walk, BatchWalk)

    @cached_property
    def is_wanted(self) -> bool:
        """A size that may be fixed on purpose is freed only where that works, and it is a batch or named a length."""
        if any(size.is_unintended for size in self.sizes):
            return self.is_batch or not self._fits_already()
        is_clear = self.is_batch or all(size.is_named_length for size in self.sizes)
        return is_clear and bool(self.walk.rewrites) and not self.reason

    def _fits_already(self) -> bool:
        """Whether the Reshapes give the same at the user's numbers as they stand, as when two axes change places."""
        walk, numbers = self.walk, {size.name: size.number or 0 for size in self.sizes}
        if not walk.rewrites or walk.analysis.conflicts or not all(numbers.values()):
            return False
        results = map(walk.wiring.first_output, walk.rewrites)
        return all(node.op == "Reshape" for node in walk.rewrites) and all(
            tuple(at(size, numbers) for size in walk.fact(value).shape or ()) == walk.analysis.fact(value).shape
            for value in results
        )

    @cached_property
    def obstacles(self) -> dict[Node, Obstacle]:
        """With the nodes that still fail."""
        return self.walk.obstacles | self.failures

    @property
    def reason(self) -> str:
        """Why no run could confirm this plan; empty if one can."""
        proven = {node: str(obstacle) for node, obstacle in self.obstacles.items() if obstacle.proven}
        return next((f"{node.label} {text}" for node, text in (proven or self.walk.guesses).items()), "")

    @cached_property
    def document(self) -> Document:
        """The model with its nodes rewritten, and its declarations to match."""
        wiring = self.walk.wiring
        patches = [Patch.replace_all({node: rewrite.nodes for node, rewrite in self.walk.rewrites.items()})]
        for scope in wiring.scopes:
            values = {value.name: value for value in (*scope.captures, *scope.values)}
            patches.append(GraphEdit.redeclaring(scope.graph, partial(self._declared, scope, values)).on(scope.graph))
        return batched(wiring, patches).applied_to(wiring.document)

    def _declared(self, scope: Scope, values: Mapping[str, Value], role: str, info: ValueInfo) -> ValueInfo | None:
        value, claimed = values.get(info.name), info.type.shape
        if value is None or claimed is None or value.tensor or (role == "inputs" and scope.parent is None):
            return info
        shape = self.walk.fact(value).shape
        if shape is None or scope.function:
            return (
                replace(info, type=replace(info.type, shape=(None,) * len(claimed)))
                if value in self.walk.facts
                else info
            )
        numbers = {size.name: size.number for size in self.open.sizes if size.number}
        others = {name: number for name, number in self.pins.items() if all(size.name != name for size in self.sizes)}

        aliases = {size.name: self.sizes[0].symbol for size in self.sizes if self.is_batch}

        def settled(claim: Dim, size: Dim) -> Dim:
            if isinstance(claim, Expr) and at(claim, {**others, **aliases}) == size and claim.names.isdisjoint(numbers):
                return claim
            size = at(size, numbers)
            if isinstance(size, int) or follows_inputs(self.walk.analysis, size):
                return size
            return None if isinstance(claim, int) and value in self.walk.facts else claim

        sizes = tuple(map(settled, claimed if len(claimed) == len(shape) else (None,) * len(shape), shape))
        return info if sizes == claimed else replace(info, type=replace(info.type, shape=sizes))

    def settled(self) -> Document:
        """The document, which from now on counts as made for the sizes that its inputs declare."""
        ports = list(self.document.graph.inputs)
        for value, axis in (place for size in self.sizes for place in size.axes):
            port = ports[value.position]
            if len(stored := stored_shape(port)) == port.type.rank:
                own = replace(port.type, shape=with_dim(stored, axis, port.type.size(axis)))
                ports[value.position] = replace(port, proto=value_info_proto(replace(port, type=own)))
        remarks = tuple(remark for remark in self.document.remarks if remark.code != SIZE_REFUSED)
        return replace(self.document, graph=replace(self.document.graph, inputs=tuple(ports)), remarks=remarks)

    @cached_property
    def _repaired(self) -> Analysis:
        return analyze(self.document, self.walk.analysis)

    def _failing(self, sizes: Mapping[str, int]) -> dict[int, str]:
        facts = {value.position: fact for value, fact in self.open.facts({**self.pins, **sizes}).items()}
        inputs = {
            value: facts[value.position] for value in self._repaired.wiring.main.inputs if value.position in facts
        }
        conflicts = supposing(self._repaired, inputs).conflicts
        return {one.node.uid: one.reason for one in conflicts if one.node and one.severity == "error"}

    @cached_property
    def _tried(self) -> tuple[dict[str, int], dict[int, str]]:
        """The first other sizes at which inference finds no new fault, or else the first with their faults."""
        changes = [lambda size: size + 1] if self.is_batch else [lambda size: size // 2, lambda size: 2 * size]
        changes += [] if self.is_batch else [lambda size: size - 1]
        options = [{size.name: size.number or change(size.exported) or 2 for size in self.sizes} for change in changes]
        tried, known = [], None
        for sizes in (sizes for place, sizes in enumerate(options) if sizes not in options[:place]):
            if failing := self._failing(sizes):
                known = self._failing({}) if known is None else known
            tried.append((sizes, {uid: why for uid, why in failing.items() if uid not in (known or ())}))
            if not tried[-1][1]:
                return tried[-1]
        return tried[0]

    def described(self, numbers: Mapping[str, int]) -> str:
        return " and ".join(f"{size.label} = {numbers[size.name]}" for size in self.sizes)

    @property
    def other_sizes(self) -> dict[str, int]:
        return self._tried[0]

    @cached_property
    def failures(self) -> dict[Node, Obstacle]:
        sizes, failing = self._tried
        where = self.described(sizes)
        origins = {node.uid: node for node in self.walk.wiring.nodes()} if failing else {}
        origins |= {new.uid: old for old, rewrite in self.walk.rewrites.items() for new in rewrite.nodes}
        return {origins[uid]: Obstacle(f"fails at {where}: {why}") for uid, why in failing.items()}


@per_analysis
def plans(analysis: Analysis) -> list[list[Plan]]:
    """For each group of sizes that move together, its readings, the best first. Lengths come before batches."""
    found = OpenSizes(analysis)
    batches = found.batches()
    lengths = [size for size in found.sizes if size not in batches and (size.is_unintended or size.is_named_length)]
    pins = {size.name: size.exported for size in (*batches, *lengths)}
    groups = [[_length_plan(found, lengths, pins)]] if lengths else []
    if groups and not (groups[0][0].walk.rewrites or groups[0][0].walk.obstacles):
        pins |= {size.name: size.number for size in lengths if size.number}
        pins = {name: number for name, number in pins.items() if all(one.name != name or one.number for one in lengths)}
    return [*groups, *_batch_groups(found, batches, pins)]


def _batch_groups(found: OpenSizes, batches: Sequence[OpenSize], pins: Mapping[str, int]) -> Iterator[list[Plan]]:
    """Inputs' own names for their batches are taken for one, unless the model pairs each of one with all of another."""
    if not batches:
        return
    is_one = len({size.exported for size in batches}) == 1
    if is_one and (others := found.companions(batches[0])):
        shared = _batch_plans(found, [*batches, *others], {**pins, **{size.name: size.exported for size in others}})
        if shared[0].is_batch and not shared[0].reason:
            yield shared
            return
    together = _batch_plans(found, batches, pins) if is_one else []
    apart = [] if len(batches) < 2 or (together and together[0].is_batch and not together[0].reason) else batches
    separate = [_batch_plans(found, [size], pins) for size in apart]
    if together and (not separate or any(group[0].reason for group in separate)):
        yield together
    else:
        yield from separate


def _batch_plans(found: OpenSizes, sizes: Sequence[OpenSize], pins: Mapping[str, int]) -> list[Plan]:
    """What the model combines on purpose, or has other numbers for, is read as a length."""
    first, walks = sizes[0], _batch_walks(found, sizes, pins)
    readings = [Plan(found, sizes, pins, walk) for walk in walks]
    proven = next(((node, one) for node, one in walks[0].obstacles.items() if one.proven), None)
    if not first.is_unintended or not walks[0].obstacles:
        return readings
    if proven and proven[0].op in RECURRENT and first.exported == 1 and first.is_opened and not first.is_named_batch:
        return [replace(_length_plan(found, sizes, pins), mixing=proven)]  # Exported for one step at a time.
    if first.exported == 1:  # The author of a file that leaves the batch open may combine its samples.
        plain = _length_plan(found, sizes, pins) if proven and not first.is_opened else None
        return [plain] if plain and not plain.reason else readings
    if not first.is_named_batch:
        return [*(() if proven else readings), _length_plan(found, sizes, pins)]
    return (
        [replace(_length_plan(found, sizes, pins), mixing=proven)]
        if proven and isinstance(proven[1], Mixing)
        else readings
    )


def _batch_walks(found: OpenSizes, sizes: Sequence[OpenSize], pins: Mapping[str, int]) -> list[BatchWalk]:
    first, scopes = sizes[0], found.analysis.wiring.scope_of
    inputs, exported = _walk_inputs(found, sizes, pins, dict.fromkeys((size.name for size in sizes), first.symbol))
    read = partial(BatchWalk, found.analysis, exported, inputs, BatchDim(first.symbol, first.exported))
    # A model that fails in only one branch has results elsewhere, which must stay.
    is_local = bool(first.witnesses) and all(scopes[node].parent for node in first.witnesses)
    walks = [read(is_local)]
    if not is_local and (walks[0].rewrites or walks[0].obstacles) and walks[0].has_choices:
        walks.append(read(True))
    for walk in walks:
        if is_local:
            walk.guesses |= {node: "also runs at other sizes" for node in walk.rewrites if not scopes[node].parent}
        if not (first.is_named_batch or found.leads(first)):
            walk.guesses |= dict.fromkeys(walk.reordered, f"may combine the entries along {first.label}")
    return sorted(walks, key=_cost)


def _cost(walk: BatchWalk) -> tuple[int, ...]:
    proven = sum(obstacle.proven for obstacle in walk.obstacles.values())
    return proven, len(walk.obstacles), len(walk.reordered), bool(walk.rewrites)


def _walk_inputs(
    found: OpenSizes, sizes: Sequence[OpenSize], pins: Mapping[str, int], aliases: Mapping[str, Expr]
) -> tuple[dict[Value, Fact], Analysis]:
    others = {name: number for name, number in pins.items() if all(size.name != name for size in sizes)}
    return found.facts({**others, **aliases}), found.supposing(pins)


def _length_plan(found: OpenSizes, sizes: Sequence[OpenSize], pins: Mapping[str, int]) -> Plan:
    inputs, exported = _walk_inputs(found, sizes, pins, {})
    numbers = {size.name: size.exported for size in sizes}
    read = partial(follow_lengths, found.analysis, exported, inputs, numbers)
    walk: LengthWalk = read(None)
    if len(walk.splits) <= _MAX_SPLITS:
        for node in walk.splits:
            if Plan(found, sizes, pins, read(node)).failures:  # So only the outer part can grow.
                walk.guesses.pop(node, None)
    if short := [size.label for size in sizes if size.exported == 1]:
        for node in [node for node in walk.rewrites if node not in walk.idle][:1]:
            walk.guesses.setdefault(
                node, f"is made for {short[0]} = 1, where an export may leave masks and positions out"
            )
    return Plan(found, sizes, pins, walk)
