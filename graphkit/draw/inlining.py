"""What sits inside the box of its consumer: weights, constants, and the inputs that stand for weights."""

from graphkit.draw.families import LAYER, NORMALIZATION, family_of, multiplies_activations
from graphkit.formats import format_of
from graphkit.ir import Node, Value, Wiring

_MANY_INPUTS = 16
_OMISSIONS = ("omitted-weights", "omitted-constant")


def absorbed_nodes(wiring: Wiring) -> dict[Node, Node | Value]:
    """Each constant node that is not drawn, with the consumer that shows it."""
    absorbed: dict[Node, Node | Value] = {}
    for scope in reversed(wiring.scopes):
        for node in reversed(scope.order):
            if node.op != "Constant" and (node.domain != "prim" or scope.cycles):
                continue
            value = wiring.first_output(node) if len(node.outputs) == 1 else None
            if value is None or value.returned or node in wiring.children or not _is_constant(node, wiring):
                continue
            # A constant that only bodies capture stays a node, so that the capture shows. TorchScript hoists them all.
            if value.consumers and (node.domain == "prim" or any(wiring.scope_of[r] is scope for r in value.consumers)):
                absorbed[node] = absorbed.get(value.consumers[0], value.consumers[0])
            elif node.op == "GetAttr" and (module := wiring.reads[node][0]) and module.origin == "input":
                absorbed[node] = module
    return absorbed


def _is_constant(node: Node, wiring: Wiring) -> bool:
    sources = {value.producer and value.producer.op for value in wiring.reads[node] if value}
    if node.op == "GetAttr":
        return bool(node.inputs) and sources <= {None, "GetAttr"}
    return sources == {"Constant"} if node.op == "ListConstruct" else node.op == "Constant" and not sources


def parameter_inputs(wiring: Wiring) -> set[Value]:
    """Inputs that stand for weights, as in a NetDef without its init net or a module's TorchScript IR."""
    inputs = [value for value in wiring.main.inputs if value.tensor is None]
    stated = {info.name for info in wiring.document.graph.inputs if info.weight_name}
    omitted = (remark for remark in wiring.document.remarks if remark.code in _OMISSIONS)
    stated.update(name for remark in omitted for name in remark.values)
    if stated or format_of(wiring.document).marks_weights:
        return {value for value in inputs if value.name in stated}
    many, foreign = len(inputs) > _MANY_INPUTS, format_of(wiring.document).weights_as_inputs

    def takes_as_weight(node: Node, value: Value) -> bool:
        if node.inputs[0] == value.name:
            return False
        is_layer = family_of(node.op) in (LAYER, NORMALIZATION) and not multiplies_activations(node.op)
        return many or (foreign and (is_layer or node.op == "GetAttr"))

    # With many inputs, one that feeds a great many nodes is a mask and not a weight.
    return {
        value
        for value in inputs
        if 0 < len(value.consumers) <= 4 and all(takes_as_weight(node, value) for node in value.consumers)
    }
