import html
import re
import textwrap

import pytest

import graphkit as gk
from graphkit.errors import LimitError, LoadError
from graphkit.formats.export.printed import read_print
from graphkit.formats.export.program import Named, Ref
from tests.formats.export.recordings import (
    RELEASES,
    arrays,
    assert_gives_pytorchs_results,
    codes,
    origins,
    outline,
    recorded,
    text,
)
from tests.jit.samples import ALL as TORCHSCRIPT

KINDS = ["stack.program", "wrapped.program", "stack.graph", "stack.table", "stack.module.str", "symbolic.str"]
OWN_CODE = "class Net(torch.nn.Module):\n    def forward(self, x):\n        return torch.ops.aten.relu.default(x)\n"


def prefixed(prefix):
    return lambda printed: "".join(prefix + line for line in printed.splitlines(keepends=True))


PASTES = {
    "windows": lambda printed: ("\ufeff" + printed.replace("\n", "\r\n")).encode("utf-16-le"),
    "unindented": lambda printed: re.sub(r"(?m)^ +", "", printed),
    "indented": lambda printed: textwrap.indent(printed, "\t").lstrip(),
    "collapsed": lambda printed: re.sub(" +", " ", printed),
    "spaced": lambda printed: printed.replace("\n", "  \n\n"),
    "dense": lambda printed: re.sub(r"\n\s*\n", "\n", printed),
    "issue": lambda printed: f"My code:\n```python\n{OWN_CODE}```\nIt's this (I think):\n```\n{printed}\n```\nThanks!",
    "quoted": prefixed("> "),
    "logged": prefixed("V0101 12:00:01.123000 77 torch/_dynamo/output_graph.py:1353] [0/0] [__graph_code] "),
    "ranked": prefixed("[rank0]: "),
    "cell": lambda printed: f"Out[3]: {printed}",
    "string": lambda printed: f'text = """{printed.rstrip()}"""',
    "repr": repr,
    "one-line forward": lambda printed: printed.replace("code: return", "code: def forward(self, x): return"),
    "web": lambda printed: printed.replace(" ", "\xa0"),
    "inline fence": lambda printed: f"```{printed.strip()}```",
    "commented out": prefixed("# "),
    "entities": html.escape,
    "terminal": lambda printed: re.sub(r"(.{80})(?=.)", "\\1\n", printed),
}


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("network", ["stack", "branch"])
def test_a_printed_program_with_its_state_dict_gives_pytorchs_results(release, network):
    model = gk.load(text(f"{network}.program", release))
    assert model.format == "export" and "omitted-weights" in codes(model)
    assert_gives_pytorchs_results(model.with_weights(arrays(f"{network}.weights", release)), network, release)


@pytest.mark.parametrize("kind", ["graph", "str", "readable", "table", "coloured", "expanded"])
def test_each_print_of_a_program_gives_pytorchs_results(kind):
    for name in {f"stack.{kind}", f"stack.module.{kind}"} & {name.removesuffix(".txt") for name in recorded()}:
        model = gk.load(text(name), weights=arrays("stack.weights"))
        if kind in ("graph", "str", "table"):
            model = model.with_inputs({"x": "float32[n,4]"})
        assert_gives_pytorchs_results(model, "stack")


@pytest.mark.parametrize("release", RELEASES)
def test_every_recorded_print_opens_with_each_value_defined(release):
    for name, content in recorded(release).items():
        if name.endswith(".txt"):
            wiring = gk.load(content)._analysis.wiring
            assert all(
                value or not read
                for node in wiring.reads
                for read, value in zip(node.inputs, wiring.reads[node], strict=True)
            ), name


@pytest.mark.parametrize("graph", ["stack", "counter", "symbolic", "make_fx"])
def test_the_code_and_the_list_of_nodes_are_one_graph(graph):
    def calls(kind):
        return [
            (call.name, call.target, call.args, call.kwargs)
            for call in read_print(text(f"{graph}.{kind}"), 0).body.calls
        ]

    assert calls("str") == calls("graph") == calls("readable")


def test_a_print_counts_the_parameters_whose_types_it_states():
    expected = sum(array.size for array in arrays("stack.weights").values())
    assert gk.load(text("stack.program")).costs()["parameters"].sum() == expected


@pytest.mark.parametrize("kind", ["pt2", "program.txt"])
def test_a_weight_counts_at_its_reader_inside_a_region(kind):
    costs = gk.load(recorded()[f"wrapped.{kind}"]).costs(by="scope").set_index("scope")
    assert costs.at["linear", "parameters"] == 4 * 4 + 4


def test_weights_bind_after_conversion_too():
    model = gk.load(text("stack.program")).lower()
    assert_gives_pytorchs_results(model.with_weights(arrays("stack.weights")), "stack")


def test_dynamos_names_bind_a_state_dict():
    ports = gk.load(text("dynamo.readable"))._document.graph.inputs
    assert [port.weight_name for port in ports] == ["layers.0.weight", "layers.0.bias", "", "", "gain"]


@pytest.mark.parametrize("release", ["2.3", "2.7", "2.13"])
def test_a_buffers_new_value_is_no_output(release):
    model = gk.load(text("counter.program", release), weights=arrays("counter.weights", release))
    assert_gives_pytorchs_results(model, "counter", release)


def test_a_call_is_placed_by_its_weights_unless_they_are_tied():
    def modules(name):
        return {call.name: call.modules[-1][0] for call in read_print(text(name), 0).body.calls if call.modules}

    assert modules("stack.program") == {
        "linear": "blocks.0.linear",
        "layer_norm": "blocks.0.norm",
        "linear_1": "blocks.1.linear",
        "layer_norm_1": "blocks.1.norm",
    }
    apart = text("stack.program").replace("blocks.0.norm", "up.a").replace("blocks.1.linear", "up.b.c")
    between = origins(gk.load(apart))
    assert [between[name].module for name in ("gelu", "add", "gelu_1")] == ["up", "up", None]
    assert modules("stack.graph") == modules("stored.program") == {}
    assert origins(gk.load(text("stack.program")))["topk"].frame.file == "networks.py"


def test_called_modules_get_their_classes_from_the_tree():
    assert list(gk.load(text("symbolic.str")).nodes()["op"][:2]) == ["Linear", "ReLU"]


def test_a_subgraph_that_is_not_printed_is_reported():
    model = gk.load(text("branch.graph"), inputs={"x": "float32[3,4]"}, weights=arrays("branch.weights"))
    assert "omitted-subgraph" in codes(model) and "<svg" in model.draw().svg
    with pytest.raises(gk.GraphkitError):
        model.to_onnx()


@pytest.mark.parametrize(
    ("target", "printed", "args"),
    [
        ("aten.einsum.default", "(ab, bc -> ac, [%x, %x])", ("ab, bc -> ac", (Ref("x"), Ref("x")))),
        ("aten._assert_scalar.default", "(%x, not in [0, inf), sorry)", (Ref("x"), "not in [0, inf), sorry")),
        ("aten.to.device", "(%x, cuda:0, torch.int64)", (Ref("x"), Named("device", "cuda:0"), Named("dtype", "int64"))),
        ("aten.full.default", "([], (1-2j), -1e-05, )", ((), 1 - 2j, -1e-5, "")),
    ],
)
def test_arguments_without_quotes(target, printed, args):
    node = f"%y : [#users=1] = call_function[target=torch.ops.{target}](args = {printed}, kwargs = {{}})"
    (call,) = read_print(f"graph():\n%x : [#users=1] = placeholder[target=x]\n{node}\nreturn y", 0).body.calls
    assert call.args == args


def test_a_list_as_an_index_is_not_a_tuple_and_writes_in_place_are_calls():
    code = "def forward(self, x):\na = x[[0, 1]]\nb = x[(0, 1)];  x = None\na += b;  c = a\nc[0] = 1;  d = c\nreturn d"
    calls = read_print(code, 0).body.calls
    assert [(call.target.name, *call.args[1:]) for call in calls] == [
        ("getitem", ((0, 1),)),
        ("getitem", (0, 1)),
        ("iadd", Ref("b")),
        ("setitem", 0, 1),
    ]


@pytest.mark.parametrize("paste", PASTES)
def test_a_paste_reads_as_the_print(paste):
    for kind in KINDS:
        if (paste, kind) != ("terminal", "stack.table"):
            original, pasted = gk.load(text(kind)), gk.load(PASTES[paste](text(kind)))
            assert outline(pasted) == outline(original), kind
            assert pasted._document.remarks == original._document.remarks, kind


@pytest.mark.parametrize("indent", ["", "\\g<0>"])
def test_graph_chooses_among_several_prints(indent):
    kinds = ["wrapped.readable", "branch.program", "stack.graph", "symbolic.str", "counter.table", "stack.program"]
    log = re.sub(r"(?m)^ +", indent, "\n".join(map(text, kinds)))
    for position, kind in enumerate(kinds):
        assert outline(gk.load(log, graph=position)) == outline(gk.load(text(kind)))
    assert "several-graphs" in codes(gk.load(log))
    with pytest.raises(LoadError, match="holds 6"):
        gk.load(log, graph=6)


def test_a_log_of_several_loggers():
    kinds = {"graph_code": "dynamo.readable", "aot_graphs": "stack.readable"}
    log = "".join(
        prefixed(f"V0101 12:00:01.1 77 a.py:1] [0/0] [__{name}] ")(text(kinds[name]) + "\n") for name in kinds
    )
    for position, kind in enumerate(kinds.values()):
        assert outline(gk.load(log, graph=position)) == outline(gk.load(text(kind)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_print_that_is_cut_short_says_so(kind):
    whole = text(kind)
    first_call, last = re.search(r"linear\.default|= self.gain", whole).end(), re.search(r"\n *(return|output) ", whole)
    for length in range(first_call, last.start(), 37):
        with pytest.raises(LoadError, match=r"line \d+.*cut short"):
            gk.load(whole[:length])


def test_a_print_that_lacks_other_parts_says_so():
    lines = text("stack.program").splitlines()
    assert "cut-signature" in codes(gk.load("\n".join(lines[:-6])))
    with pytest.raises(LoadError, match="beginning"):
        gk.load("\n".join(lines[5:]))
    with pytest.raises(LoadError, match=r"line 9.*left out"):
        gk.load("\n".join([*lines[:8], "...", *lines[20:]]))
    with pytest.raises(LoadError, match="beginning"):
        gk.load("\n".join(text("stack.graph").splitlines()[15:]))


def test_the_end_of_a_print_does_not_open_as_its_subgraph():
    lines = text("branch.program").splitlines()
    starts = [number for number, line in enumerate(lines) if "def forward(" in line]
    for first in (number for number in range(starts[0] + 1, starts[-1]) if lines[number].lstrip().startswith("return")):
        with pytest.raises(LoadError, match="beginning"):
            gk.load("\n".join(lines[first:]))


def test_a_print_that_is_cut_in_its_return_says_so():
    whole = text("stack.module.str")
    for kept in ("return", "return pytree", "return pytree.tree_unfl"):
        with pytest.raises(LoadError, match="cut short"):
            gk.load(whole[: whole.rindex(kept) + len(kept)])


@pytest.mark.parametrize("kind", ["stack.program", "stack.graph", "symbolic.str"])
def test_a_print_without_line_breaks_is_named(kind):
    with pytest.raises(LoadError, match="lost its line breaks"):
        gk.load(" ".join(text(kind).split()))


def test_a_long_comment_does_not_swallow_a_fault():
    comment = f"# File: /{'folder/' * 12}net.py:9 in forward, code: x.relu_()"
    with pytest.raises(LoadError, match="line 3"):
        gk.load(f'def forward(self, x: "f32[2]"):\n{comment}\nrelu_ = torch.ops.aten.re lu_(x)\nreturn (x,)')


def test_the_wrapped_end_of_a_comment_is_no_return():
    code = 'def forward(self, x: "f32[2]"):\n# File: net.py:9 in forward, code:\nreturn F.relu(x)\n'
    with pytest.raises(LoadError, match=r"line 3.*wrapped"):
        gk.load(f"{code}relu = torch.ops.aten.relu.default(x)\nreturn (relu,)")


def test_other_python_and_torchscript_are_not_claimed():
    with pytest.raises(LoadError, match="Python code"):
        gk.load("def forward(self, x):\n    x = self.fc(x)\n    return x\n")
    for printed in TORCHSCRIPT.values():
        assert gk.load(f"{OWN_CODE}\n{printed}").format == "jit"


def test_text_is_never_evaluated(tmp_path):
    touch = f"open({str(tmp_path / 'opened')!r}, 'w')"
    gk.load(f'def forward(self, x: "f32[{touch}]" = {touch}):\n  y = {touch};  x = None\n  return y').diagnose()
    assert not (tmp_path / "opened").exists()


def test_nesting_is_bounded():
    nested = "[" * 50 + "]" * 50
    with pytest.raises(LimitError):
        gk.load(f"def forward(self, x):\n  y = torch.cat({nested});  x = None\n  return y")
    with pytest.raises(LimitError):
        gk.load(text("stack.graph").replace("[4]", nested))
