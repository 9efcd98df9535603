"""An inquiry whose first model is a recorded run of a PyTorch module, so that modules are what it blames."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from graphkit.blame.inquiry import Deviation, Inquiry, Setting, Side, Suspect
from graphkit.blame.ranking import RankedPart
from graphkit.blame.recording import PYTHON_READ, Place, RecordingWriter
from graphkit.errors import GraphkitError
from graphkit.ir import Node, Wiring
from graphkit.ir.origins import origin_of
from graphkit.messages import counted, listed


class ModuleInquiry(Inquiry):
    """`record` runs the module again. If the two differ it is called at once, as the user is about to change one."""

    def __init__(self, record: Callable[[], RecordingWriter], export: Side, *, differs: bool, timeout: float) -> None:
        super().__init__(self._recorded_setting, differs=differs, timeout=timeout)
        self._record, self._export = record, export
        self._written: RecordingWriter | None = None
        if differs:
            with suppress(GraphkitError):  # Whatever needs it raises that again.
                self._written = record()

    @property
    def _writer(self) -> RecordingWriter:
        self._written = self._written or self._record()
        return self._written

    def _recorded_setting(self) -> Setting:
        writer, theirs = self._writer, self._export.wiring.main
        wiring = Wiring(writer.document())
        own = {value.name: value for value in wiring.values()}
        inputs, outputs = (
            [(own[names[port.name]], port) for port in dict.fromkeys(ports) if port.name in names]
            for names, ports in ((writer.inputs, theirs.inputs), (writer.outputs, theirs.results))
        )
        return Setting(Side(wiring, writer.recording, writer.feeds, False), self._export, inputs, outputs, {})

    @property
    def deviations(self) -> tuple[Deviation, ...]:
        module = self._writer.recording.module
        return tuple(one._replace(module=module(one.before.producer) or "") for one in super().deviations)

    @property
    def suspects(self) -> tuple[Suspect, ...]:
        """A fault that shows in several parts, as a shared module's does, is listed once, with its worst harm."""
        alike: dict[object, list[Suspect]] = defaultdict(list)
        keys: dict[object, object] = {}  # A node whose result has several readers shows in the part of each.
        for found, one in zip(self._causes.ranked_parts, super().suspects, strict=True):
            alike[keys.setdefault((one.module, one.node), (one.place, found.clue or one.nodes[0]))].append(one)
        return tuple(
            replace(same[0], nodes_after=tuple(dict.fromkeys(node for one in same for node in one.nodes_after)))
            for same in alike.values()
        )

    @property
    def unmatched(self) -> list[str]:
        return [*self._uncovered(), *super().unmatched]

    def _uncovered(self) -> Iterator[str]:
        recording, wiring = self._writer.recording, self._setting.before.wiring
        matched = (recording.places.get(one.before.producer.name, ()) for one in self.deviations if one.before.producer)
        covered = {place.module for places in matched for place in places}
        ran = (recording.places.get(node.name, ()) for node in wiring.nodes() if node.op != PYTHON_READ)
        outermost = (next((place.module for place in places if place.module not in covered), "") for places in ran)
        if names := [repr(name) for name in dict.fromkeys(outermost) if name]:
            yield (
                f"not covered, as the export has no value of theirs: {counted(len(names), 'module')} "
                f"({listed(names, limit=5)}). One that was folded or fused is judged with its neighbour"
            )
        if self._writer.is_partial:
            yield "the module's values were too large to keep them all, so those between its outer modules came first"

    def _suspect(self, found: RankedPart) -> Suspect:
        suspect = super()._suspect(found)
        place = found.place or self._place(suspect.nodes)
        origin = origin_of(suspect.nodes_after[0])
        if place.is_opaque:
            place = self._inside(place, suspect.nodes[0], origin.module)
        return replace(suspect, place=place._replace(frame=place.frame or origin.frame))

    def _place(self, nodes: tuple[Node, ...]) -> Place:
        recording = self._writer.recording
        places = (recording.places[node.name][-1] for node in nodes if node.name in recording.places)
        return next(places, Place("", recording.kinds.get("", "")))

    def _inside(self, place: Place, node: Node, stated: str | None) -> Place:
        """In a ScriptModule, a step belongs to the owner of its weights, else to the module that the export names."""
        recording = self._writer.recording
        owners = [name.rpartition(".")[0] for name in node.inputs if "." in name and "/" not in name]
        names = [*owners, recording.module_named(stated or "") or place.module]
        inner = (name for name in names if name in recording.kinds and name.startswith(place.module))
        return Place(name := next(inner, place.module), recording.kinds[name])
