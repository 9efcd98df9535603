"""How the walk treats a torch.export or fx graph. Each rule is handed its call as TorchScript would have written it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from graphkit.formats.export.arguments import Shown, arguments_of
from graphkit.formats.export.guards import guards_at
from graphkit.ir import UNKNOWN, Attribute, Fact, Namespace, Node, Value, ValueInfo, Wiring
from graphkit.lower import CannotLower, Malformed, Oracle, Wire, declaration, is_number, is_tensor, is_untyped
from graphkit.lower.aten.autocast import autocast_operands
from graphkit.lower.aten.builder import AtenBuilder, as_number
from graphkit.lower.aten.complex_numbers import Complex
from graphkit.lower.aten.operands import Opaque, tensor
from graphkit.lower.aten.promotion import result_dtype
from graphkit.lower.aten.rules import RESULTS, Sharing
from graphkit.lower.aten.state import report_once, state
from graphkit.lower.aten.stated_sizes import StatedSizes
from graphkit.lower.registry import LoweringRule, find_rule
from graphkit.messages import listed
from graphkit.ops.aten import REQUIRED, SCALAR_TYPE_CODES, Parameter, Schema, base_name, find_schema, schemas

_NUMBER_SPELLINGS = ("int", "float", "bool", "Scalar")
_CODES = {
    "ScalarType": SCALAR_TYPE_CODES,
    "Layout": {"strided": 0},
    "MemoryFormat": {"contiguous_format": 0, "preserve_format": 1, "channels_last": 2, "channels_last_3d": 3},
}
_POSITIONAL = re.compile(r"arg(\d{1,6})")
_DECOMPOSE = "an exported program's run_decompositions() may replace it"
_DROPS = "it drops elements at random, so every run gives other results"
_USES_BATCH = "it normalises by the batch's own statistics, not by the running ones"


class ExportBuilder(AtenBuilder):
    def __init__(self, wiring: Wiring, oracle: Oracle, names: Namespace) -> None:
        super().__init__(wiring, oracle, names)
        self._autocast = state(self).autocast
        self._stated = {info.name: info.type for info in wiring.main.graph.value_info}
        self._sizes = StatedSizes(wiring.document.size_ranges)

    def _rule(self, node: Node) -> LoweringRule | None:
        rule = super()._rule(node)
        if rule is None and node.domain == "aten" and (view := find_rule("aten", node.op.removesuffix("_copy"))):
            return view if RESULTS.get(view.function) in (Sharing.VIEW, Sharing.AS_RETURNED) else None
        return rule

    def _no_rule(self, node: Node) -> tuple[str, str]:
        if node.domain in ("module", "method", "F") or node.domain.partition(".")[0] in ("torch", "builtins"):
            called = node.detail("call") or f"{'' if node.domain == 'method' else node.domain}.{node.op}"
            is_vmap = node.domain.startswith("torch._functorch")
            advice = _DECOMPOSE if is_vmap else "torch.export.export gives a graph of ATen operators"
            return "unknown-call", f"{node.label}: graphkit does not know what this call of {called} computes; {advice}"
        code, message = super()._no_rule(node)
        return code, f"{message}, or {_DECOMPOSE}" if node.domain == "aten" else message

    def call(self, rule: LoweringRule, node: Node, operands: list[Any]) -> list[Any]:
        arguments = {name: _operand(item) for name, item in arguments_of(node, operands).items()}
        schema = find_schema(node.domain, node.op, node.detail("overload"))
        if arguments.get("out") is not None and rule.function in RESULTS:
            raise CannotLower(f"`out=` cannot be converted; {_DECOMPOSE}")
        if schema is None and schemas(node.domain, node.op) and rule.function in RESULTS:
            raise Malformed("graphkit knows no form of it with these arguments")
        positional, keywords = _by_position(arguments)
        if schema is not None:
            positional, keywords = _in_order(schema, positional, keywords), {}
            self._note_training(node, dict(zip((item.name for item in schema.parameters), positional, strict=True)))
        if self._autocast and self._autocast[-1]:
            positional = autocast_operands(self, node, positional, self._autocast[-1])
        is_copy = rule.op not in (node.op, base_name(node.op))
        call = replace(
            node,
            op=rule.op if is_copy else node.op,
            inputs=("",) * len(positional),
            outputs=("",) * len(schema.returns) if schema else node.outputs,
            attributes=tuple(Attribute(name, "undefined", item) for name, item in keywords.items()),
        )
        results = self._as_outputs(self.result(rule, call, positional), schema)
        return [replace(item) if is_copy and isinstance(item, Wire) else item for item in results]

    def _as_outputs(self, returned: Any, schema: Schema | None) -> list[Any]:
        if isinstance(returned, tuple) and schema and schema.returns == ("Tensor[]",):
            (returned,) = returned
        if schema and self._is_whole_tuple() and isinstance(returned, tuple | list):
            return [tuple(returned[: len(schema.returns)] if len(schema.returns) > 1 else returned)]
        if isinstance(returned, list) and self.declared_output().spelling.endswith("[]"):
            return [returned]
        return list(returned) if isinstance(returned, tuple | list) else [returned]

    def _is_whole_tuple(self) -> bool:
        return self.declared_output().spelling == "tuple"

    def is_used(self, position: int) -> bool:
        return self._is_whole_tuple() or super().is_used(position)

    def declared_output(self, position: int = 0) -> ValueInfo:
        """Rules tell PyTorch's release by a printed dtype. Here only float64 tells anything: it may be the default."""
        info = super().declared_output(position)
        is_stale = self.node is not None and self._reads_retyped(self.node)
        is_telling = (info.spelling, info.type.dtype) == ("Tensor", "float64") and not is_stale
        return info if is_telling else replace(info, type=replace(info.type, dtype=None))

    def _note_training(self, node: Node, arguments: dict[str, Any]) -> None:
        chance = next((arguments[name] for name in ("p", "dropout", "dropout_p") if name in arguments), 0)
        if chance and (arguments.get("train") or "dropout_p" in arguments):
            reason = _DROPS
        elif arguments.get("training") and arguments.get("running_mean") is not None:
            reason = _USES_BATCH
        else:
            return
        report_once(self, "training-mode", f"{reason}; call .eval() on the module before exporting it", "warning")

    def lower_main(self, input_facts: Sequence[Fact]) -> list[tuple[str, Wire]]:
        outputs = super().lower_main(input_facts)
        self._check_guards(input_facts)
        for value in self.wiring.main.values if self.aliases.writers else ():
            held = self._operands.get(value)
            if value.producer is None and isinstance(held, Wire):
                self._note_update(value, held)
        return outputs

    def _check_guards(self, input_facts: Sequence[Fact]) -> None:
        """An input that is reported already is passed over."""
        inputs = zip(self.wiring.main.inputs, input_facts, strict=True)
        facts = {value.name: fact for value, fact in inputs if value not in self._retyped}
        for guard in guards_at(self.wiring.document.size_guards, facts):
            if guard.holds is False:
                given = listed(f"{name!r} is {facts[name]}" for name in guard.inputs)
                message = f"the program was exported for {guard.stated}, but {given}"
                self.report("stated-type-mismatch", message, guard.inputs, "warning")

    def _note_update(self, value: Value, held: Wire) -> None:
        is_changed = self.mutations.current(held) is not held
        if is_changed or self.aliases.is_spoilt(self, held):
            self.node = self.aliases.writers.get(id(held))
            writes = f"{self.node.label} writes" if is_changed and self.node else "the program may write"
            message = f"{writes} to {value.name!r}; an ONNX model keeps no state, so each run starts from the old value"
            self.report("dropped-update", message, [value.name], "warning")

    def _input_operand(self, value: Value, info: ValueInfo) -> Any:
        if "opaque" in info.type.container:
            return Opaque(value.name, info.spelling)
        stated = self._stated.get(value.name, UNKNOWN)
        bounds = self._sizes.out_of_range(stated, info.type)
        if not self._sizes.take_input(stated, info.type) or bounds:
            self._retyped.add(value)
            message = f"the program was exported for {value.name!r} as {stated}{bounds}, not {info.type}"
            self.report("stated-type-mismatch", message, [value.name], "warning")
        port = self.input(value.name, info.type)
        port.scalar = info.spelling in _NUMBER_SPELLINGS
        return port

    def inline(self, graph: Any, *arguments: Any) -> list[Any]:
        if self.node is not None and self._reads_retyped(self.node):
            self._retyped.update(self._scopes[graph].inputs)
        return super().inline(graph, *arguments)

    def _reads_retyped(self, node: Node) -> bool:
        return bool(self._retyped) and any(source in self._retyped for source in self.wiring.needs(node))

    def _written(self, node: Node, value: Value, operand: Any) -> Any:
        info = declaration(value)
        schema = find_schema(node.domain, node.op, node.detail("overload"))
        kind = schema.returns[0] if schema and len(schema.returns) == 1 else ""
        if kind in _NUMBER_SPELLINGS:
            operand = as_number(self, operand, None)
        elif kind == "Tensor" and is_number(operand):
            dtype = result_dtype(self, operand)
            operand = replace(tensor(self, operand, "float32" if dtype == "float64" else dtype), scalar=False)
        if self._reads_retyped(node):
            self._retyped.add(value)
        elif not info.type.container and isinstance(operand, Wire | Complex | int | float):
            self._check(node, value, operand, info.type)
        return operand

    def _check(self, node: Node, value: Value, operand: Any, stated: Fact) -> None:
        found = self.fact(operand)
        if self._sizes.contradicts(stated, found):
            self._retyped.add(value)
            shown = [str(fact.items[0] if is_number(operand) and fact.items else fact) for fact in (stated, found)]
            message = f"{value.name!r} is stated to be {shown[0]}, but {node.op} gives {shown[1]}"
            if any(self._autocast):
                raise CannotLower(f"graphkit cannot follow autocast here: {message}")
            self.report("stated-type-mismatch", message, [value.name], "warning")
        elif is_tensor(operand):
            operand.fact = self.facts[operand.name] = self._sizes.completed(found, stated)

    def _fallback(self, value: Value) -> Any:
        info = declaration(value)
        if value.producer is not None and self._reads_retyped(value.producer):
            self._retyped.add(value)
            return self.placeholder(Fact(None, info.type.shape and (None,) * len(info.type.shape)))
        return replace(self.placeholder(self._sizes.trusted(info.type)), scalar=info.spelling in _NUMBER_SPELLINGS)

    def _fail(self, values: Iterable[Value | None]) -> None:
        """What reads a value of a stated type has only itself to blame."""
        values = list(values)
        super()._fail(values)
        self._failed -= {value for value in values if value and not is_untyped(self.fact(self._operands[value]))}


def _operand(argument: Any) -> Any:
    return Opaque(argument.text, argument.text) if isinstance(argument, Shown) else argument


def _by_position(arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The arguments that no schema gave a name, and the others."""
    places = {int(match[1]): name for name in arguments if (match := _POSITIONAL.fullmatch(name))}
    if sorted(places) != list(range(len(places))):
        raise Malformed("one of its arguments is missing")
    keywords = {name: item for name, item in arguments.items() if not _POSITIONAL.fullmatch(name)}
    return [arguments[places[place]] for place in range(len(places))], keywords


def _in_order(schema: Schema, positional: list[Any], keywords: dict[str, Any]) -> list[Any]:
    places = [item.name for item in schema.parameters if not item.is_keyword]
    if len(positional) > len(places):
        raise Malformed(f"it has {len(positional)} arguments, and takes {len(places)}")
    if strange := [name for name in keywords if all(name != item.name for item in schema.parameters)]:
        raise Malformed(f"it takes no argument {strange[0]!r}")
    given = dict(zip(places, positional, strict=False)) | keywords
    return [_as_in_torchscript(item, given.get(item.name, item.default)) for item in schema.parameters]


def _as_in_torchscript(parameter: Parameter, argument: Any) -> Any:
    kind = parameter.type.removesuffix("?")
    if argument is REQUIRED:
        if kind == parameter.type:
            raise Malformed(f"its argument {parameter.name!r} is missing")
        return None
    if isinstance(argument, str) and kind in _CODES:
        if argument not in _CODES[kind]:
            raise CannotLower(f"its {parameter.name} is {argument}, which graphkit cannot convert")
        return _CODES[kind][argument]
    if parameter.is_list and isinstance(argument, list | tuple):
        return list(argument)
    return [argument] * parameter.length if parameter.length and is_number(argument) else argument
