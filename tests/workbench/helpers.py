import time

from onnx import TensorProto, helper

HOSTILE = '<img src=x onerror="window.hacked=1">"\'}];a->b\\N&amp;'
PRINTS = """\
Before the change:

graph(%x : Float(2, 3)):
  %y : Float(2, 3) = aten::relu(%x)
  return (%y)

and after it:

graph(%x : Float(2, 3)):
  %t : Float(2, 3) = aten::tanh(%x)
  %z : Float(2, 3) = aten::sigmoid(%t)
  return (%z)
"""


def model_of(nodes, output, source="x"):
    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 4])] for name in (source, output)]
    graph = helper.make_graph(nodes, "test", *ports)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def chain(length):
    nodes = [helper.make_node("Relu", [f"v{index}"], [f"v{index + 1}"], f"n{index}") for index in range(length)]
    return model_of(nodes, f"v{length}", "v0")


def hostile_model():
    """Every name is HOSTILE with a suffix, and the second node multiplies float32 by float64."""
    source, gain, scaled, result = (HOSTILE + suffix for suffix in ("in", "gain", "scaled", "out"))
    nodes = [
        helper.make_node("Constant", [], [gain], value=helper.make_tensor("", TensorProto.DOUBLE, [], [2])),
        helper.make_node("Mul", [source, gain], [scaled], HOSTILE, doc_string=HOSTILE),
        helper.make_node("Relu", [scaled], [result], HOSTILE + "relu"),
    ]
    return model_of(nodes, result, source)


def replayed(code, **variables):
    exec(code, variables)
    return variables["model"]


class Browser:
    """Stands where the browser does: sends requests to a workbench, and reads its replies and its synced state."""

    def __init__(self, bench):
        self.bench, self.replies = bench, []
        bench.send = lambda reply, buffers=(): self.replies.append((reply, buffers))

    def reply(self, request, /, *buffers, **arguments):
        self.bench._handle_custom_msg({"id": "1", "name": request, "arguments": arguments}, list(buffers))
        self.wait()
        reply, buffers = self.replies.pop()
        return {"result": buffers[0]} if buffers else reply

    def wait(self):
        for lane in (self.bench._background, self.bench._fetching):
            while lane.is_busy:
                time.sleep(0.005)

    def ask(self, request, /, *buffers, **arguments):
        reply = self.reply(request, *buffers, **arguments)
        assert "error" not in reply, reply["error"].get("trace") or reply["error"]["message"]
        return reply["result"]

    def rows(self, table, **paging):
        return [row["cells"] for row in self.ask("table", name=table, **paging)["rows"]]

    def select(self, name):
        self.bench.selection = name
        return self.bench._selection["subject"]

    @property
    def summary(self):
        return self.bench._summary
