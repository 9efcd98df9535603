import queue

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


def layers():
    """Scopes that open folded. The first node multiplies float32 by float64, which Fix all repairs."""
    nodes = [helper.make_node("Mul", ["x", "gain"], ["v0"], "scale")]
    nodes += [helper.make_node("Relu", [f"v{n}"], [f"v{n + 1}"], f"/layer.{n // 20}/op{n}") for n in range(120)]
    model = model_of(nodes, "v120")
    model.graph.initializer.append(helper.make_tensor("gain", TensorProto.DOUBLE, [], [2]))
    return model


def scaled_chain(length, place, gain, prefix="n"):
    """Neg nodes, but for a Mul by `gain` at `place`."""
    nodes = [helper.make_node("Neg", [f"{prefix}v{n}"], [f"{prefix}v{n + 1}"], f"{prefix}{n}") for n in range(length)]
    nodes[place].op_type = "Mul"
    nodes[place].input.append("gain")
    model = model_of(nodes, f"{prefix}v{length}", f"{prefix}v0")
    model.graph.initializer.append(helper.make_tensor("gain", TensorProto.FLOAT, [], [gain]))
    return model


def hostile_model():
    """Every name is HOSTILE with a suffix, and the second node multiplies float32 by float64."""
    source, gain, scaled, result = (HOSTILE + suffix for suffix in ("in", "gain", "scaled", "out"))
    nodes = [
        helper.make_node("Constant", [], [gain], value=helper.make_tensor("", TensorProto.DOUBLE, [], [2])),
        helper.make_node("Mul", [source, gain], [scaled], HOSTILE, doc_string=HOSTILE),
        helper.make_node("Relu", [scaled], [result], HOSTILE + "relu"),
    ]
    return model_of(nodes, result, source)


HEADER = '<ir_version: 8, opset_import: ["": 17, "local": 1]> '
# The square overflows float16 for any x past 2.56, and the Sub then makes NaN.
OVERFLOWING = (
    HEADER
    + """g (TYPE[batch, 3, 12, 10] x) => (TYPE[batch, 3, 12, 10] y) {
    [hundred] k = Constant <value_float = 100.0> ()
    [cast] gain = CastLike(k, x)
    [scale] big = Mul(x, gain)
    [square] squared = Mul(big, big)
    [centre] off = Sub(squared, squared)
    [shift] y = Add(off, x)
}"""
)
FILTERING = (
    HEADER
    + """g (float[n] x, float[1, 8] w) => (float[?, 8] y) {
    zero = Constant <value_float = 0.0> ()
    mask = Greater(x, zero)
    [pick] kept = Compress(x, mask)
    one = Constant <value_ints = [1]> ()
    column = Unsqueeze(kept, one)
    [spread] y = MatMul(column, w)
}"""
)
HALVING = (
    HEADER
    + """g (float[n] x) => (float[?, 2] y) {
    shape = Constant <value_ints = [-1, 2]> ()
    [pairs] y = Reshape(x, shape)
}"""
)
LOOPING = (
    HEADER
    + """g (int64 trips, float[2] x) => (float[2] y) {
    y = Loop(trips, "", x) <body = b (int64 i, bool c, float[2] s) => (bool d, float[2] t) {
        d = Identity(c)
        [grow] t = Mul(s, s)
    }>
}"""
)


def replayed(code, **variables):
    exec(code, variables)
    return variables["model"]


class Browser:
    """Stands where the browser does: sends requests to a workbench, and reads its replies and its synced state."""

    seen = None  # The state that its requests are made of, if not the current one.

    def __init__(self, bench):
        self.bench, self.replies, self.progress = bench, queue.SimpleQueue(), queue.SimpleQueue()
        bench.send = lambda reply, buffers=(): (self.progress if "progress" in reply else self.replies).put(
            (reply, buffers)
        )

    def start(self, request, /, **arguments):
        """As the buttons that run the model do. The reply comes later."""
        self.bench._handle_custom_msg({"id": request, "name": request, "arguments": arguments, "stoppable": True}, [])

    def reply(self, request, /, *buffers, **arguments):
        message = {"id": "1", "name": request, "arguments": arguments, "seen": self.seen}
        self.bench._handle_custom_msg(message, list(buffers))
        reply, buffers = self.replies.get(timeout=120)
        return {"result": buffers[0]} if buffers else reply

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
