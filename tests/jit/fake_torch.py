"""As much of torch's live objects as graphkit asks of them, rebuilt from a recording.

record_torch.py checks that each converts to the very model that the real object does.
"""

from types import SimpleNamespace


def _torch_class(cls):
    cls.__module__ = "torch.fake"
    return cls


class Tensor:
    is_meta, layout = False, "torch.strided"

    def __init__(self, array, dtype):
        self._array, self.dtype = array, dtype

    def detach(self):
        return self

    cpu = float = detach

    def numpy(self, force):
        return self._array


class _Constant:
    def __init__(self, name, value):
        kind = "Tensor" if isinstance(value, Tensor) else "List[Tensor]"
        output = SimpleNamespace(debugName=lambda: name, type=lambda: kind, toIValue=lambda: value)
        self.kind, self.blocks, self.output = lambda: "prim::Constant", list, lambda: output
        self.hasAttribute, self.t = lambda name: True, lambda name: value
        self.kindOf = lambda name: "t" if kind == "Tensor" else "ival"


@_torch_class
class Graph:
    findAllNodes = None

    def __init__(self, text, constants):
        self._text, self._constants = text, constants

    def __str__(self):
        return self._text

    def nodes(self):
        return [_Constant(name, value) for name, value in self._constants.items()]


@_torch_class
class Module:
    pass


@_torch_class
class ScriptFunction:
    def __init__(self, graph):
        self.inlined_graph = graph


@_torch_class
class ScriptModule(Module):
    def __init__(self, graph, attributes, state):
        self.inlined_graph, self._c, self._state = graph, SimpleNamespace(), state
        for path, value in attributes.items():
            *owners, name = path.split(".")
            owner = self._c
            for step in owners:
                owner = vars(owner).setdefault(step, SimpleNamespace())
            setattr(owner, name, value)

    def state_dict(self, keep_vars):
        return self._state


def rebuild(entry):
    """The live object of a recorded case."""
    state = {name: Tensor(array, f"torch.{array.dtype}") for name, array in entry.get("state", {}).items()}

    def live(value):
        if isinstance(value, dict):
            return state[value["name"]] if "name" in value else Tensor(value["tensor"], value["dtype"])
        return list(map(live, value)) if isinstance(value, list) else value

    graph = Graph(entry["print"], {name: live(value) for name, value in entry["constants"].items()})
    if "attributes" in entry:
        return ScriptModule(graph, {path: live(value) for path, value in entry["attributes"].items()}, state)
    return graph if entry.get("is_graph") else ScriptFunction(graph)
