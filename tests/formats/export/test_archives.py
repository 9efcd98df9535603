import json
import pickle
import struct
import zipfile

import numpy as np
import pytest

import graphkit as gk
from graphkit.cli import main
from graphkit.errors import LimitError, LoadError, WeightsError
from graphkit.formats import stores
from graphkit.formats.export import zipped as zip_reader
from graphkit.formats.export.stated_types import annotated_type, parse_size
from graphkit.ir import dims
from tests.formats.export.recordings import (
    RELEASES,
    TODAY,
    arrays,
    assert_gives_pytorchs_results,
    codes,
    members,
    origins,
    outline,
    recorded,
    zipped,
)

MODEL, CONFIG = "models/model.json", "data/weights/model_weights_config.json"


def weights(model):
    return {tensor.name: tensor for tensor in model._document.graph.initializers}


def with_payload(network, target, **changes):
    """The archive's members, with changes to one weight's entry or to its tensor_meta."""
    contents = members(network)
    contents[CONFIG] = json.loads(contents[CONFIG])
    payload = contents[CONFIG]["config"][target]
    for key, value in changes.items():
        (payload if key in payload else payload["tensor_meta"])[key] = value
    return contents, f"data/weights/{payload['path_name']}"


def ints(*numbers):
    return [{"as_int": number} for number in numbers]


@pytest.mark.parametrize("network", ["stack", "stored", "branch", "wrapped", "counter"])
def test_an_archive_gives_pytorchs_results(network):
    model = gk.load(recorded()[f"{network}.pt2"])
    assert model.format == "export"
    assert_gives_pytorchs_results(model, network)


@pytest.mark.parametrize("release", sorted(set(RELEASES) - {TODAY}))
@pytest.mark.parametrize("network", ["stack", "branch"])
def test_pickled_weights_are_inputs_until_a_state_dict_binds_them(release, network):
    model = gk.load(recorded(release)[f"{network}.pt2"])
    assert "omitted-weights" in codes(model) and not weights(model)
    model = model.with_weights(arrays(f"{network}.weights", release))
    assert "omitted-weights" not in codes(model)
    assert_gives_pytorchs_results(model, network, release)


def test_the_json_opens_without_its_archive():
    assert_gives_pytorchs_results(gk.load(members("stack")[MODEL], weights=arrays("stack.weights")), "stack")


def test_the_json_opens_in_a_code_fence_and_with_its_keys_in_any_order():
    root = json.loads(members("stack")[MODEL])
    pasted = f"It holds:\n```json\n{json.dumps(dict(reversed(root.items())), indent=2)}\n```\n"
    assert outline(gk.load(pasted)) == outline(gk.load(recorded()["stack.pt2"]))


def test_guards_are_requirements_and_those_beyond_reading_are_passed_over():
    unread = ["L['y'].size()[0] == 3", "L['x'].size()[7] == 3", "L['x'].size()[0] // 0 == 1", "math.isnan(n)", "(", ""]
    unread += ["L['x'].size()[0] == n", "L['x'].size()[0] / 2 == 1.5", "L['flat_args'][9].size()[0] == 3"]
    root = json.loads(members("stack")[MODEL]) | {"guards_code": ["(L['x'].size()[0] % 3) == 0", *unread]}
    model = gk.load(zipped(members("stack") | {MODEL: root}), inputs={"x": "float32[n,4]"})
    claim = " and ".join(model.requirements()["condition"])
    assert [size for size in range(1, 99) if eval(claim, {"n": size})] == list(range(3, 65, 3))
    assert ["stated-type-mismatch" in codes(model.with_inputs({"n": size})) for size in (6, 7)] == [False, True]
    assert " and ".join(model.rename("x", "my input").requirements()["condition"]) == claim


def test_unions_with_a_tag_are_read():
    def tagged(record):
        key = next(iter(record), "")
        return {"$type": key, "$value": record[key]} if key.startswith("as_") else record

    contents = members("stack")
    contents[MODEL] = json.loads(contents[MODEL], object_hook=tagged)
    assert outline(gk.load(zipped(contents))) == outline(gk.load(recorded()["stack.pt2"]))


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("root", ["", "a/b/"])
def test_each_view_of_a_storage_has_its_own_numbers(compression, root):
    held, expected = weights(gk.load(zipped(members("stored"), compression, root))), arrays("stored.weights")
    assert str(held["b_brain"].numpy().dtype) == "bfloat16"
    assert len(held) == len(expected) - 1  # The tied weight is there once.
    for name, tensor in held.items():
        np.testing.assert_array_equal(tensor.numpy().astype(float), expected[name[2:].replace("_", ".")])


def test_big_endian_weights():
    contents = members("stack")
    for name in contents:
        if "weight_" in name:
            contents[name] = np.frombuffer(contents[name], "<f4").astype(">f4").tobytes()
    assert_gives_pytorchs_results(gk.load(zipped(contents | {"byteorder": "big"})), "stack")


def test_sizes_ranges_and_origins():
    model = gk.load(recorded()["stack.pt2"])
    (batch,) = model._document.size_ranges
    assert model._document.size_ranges[batch] == (2, 64)
    assert str(model._document.graph.outputs[0].type.shape[0]) == f"4*{batch}"
    origin = origins(model)["layer_norm_1"]
    assert (origin.module, origin.frame.file) == ("blocks.1.norm", "networks.py")
    assert "self.norm(" in origin.frame.code


@pytest.mark.parametrize(
    ("text", "at_seven"),
    [
        ("Add(Mul(Integer(2), Symbol('s0', positive=True, integer=True)), Integer(-1))", 13),
        ("FloorDiv(Add(Symbol('s0'), Integer(-1)), Integer(2))", 3),
        ("Pow(Symbol('s0'), Integer(2))", 49),
        ("(((s0 - 1)//2)) + 1", 4),
        ("Max(1, s0**2 - 50)", 1),
        ("PythonMod(-s0, 4)", 1),
        ("CeilToInt(IntTrueDiv(s0, 2))", 4),
        ("floor(s0/2)", 3),
        ("s0/2", None),
        ("TruncToInt(1.5*ToFloat(s0))", None),
        ("9**9**9**9", None),
        ("open('x')", None),
        ("(" * 500, None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_size_is_parsed_or_unknown(text, at_seven):
    assert dims.evaluated(parse_size(text), {"s0": 7}) == at_seven


@pytest.mark.parametrize(
    ("annotation", "dtype", "shape"),
    [
        ("bf16[2, 3][3, 1]cuda:0", "bfloat16", (2, 3)),
        ("f8e4m3fn[]", "float8_e4m3fn", ()),
        ("c32[2]", None, (2,)),
        ("DTensor(u8[2], R)", "uint8", (2,)),
        ("Sym(Eq(s0, 2))", "bool", ()),
        ("Sym(zuf0)", "float64", ()),
    ],
)
def test_printed_types(annotation, dtype, shape):
    stated = annotated_type("x", annotation).type
    assert (stated.dtype, stated.shape) == (dtype, shape)


def test_graph_chooses_among_an_archives_models():
    other = {
        name.replace("model_", "other_").replace("model.", "other."): data for name, data in members("branch").items()
    }
    other = {name.replace("weight_", "other_"): data for name, data in other.items()}
    other["data/weights/other_weights_config.json"] = members("branch")[CONFIG].replace(b"weight_", b"other_")
    archive = zipped(other | members("stack"))
    assert_gives_pytorchs_results(gk.load(archive), "stack")
    assert_gives_pytorchs_results(gk.load(archive, graph=1), "branch")
    assert "graph=1 is 'other'" in str(gk.load(archive).diagnose())
    with pytest.raises(LoadError, match="holds 2"):
        gk.load(archive, graph=2)


@pytest.fixture
def large(tmp_path):
    """An archive that is too large to be read at once."""
    contents, name = with_payload("stack", "scale")
    contents[name] += bytes(2**22)
    path = tmp_path / "model.bin"
    path.write_bytes(zipped(contents))
    return path


def test_opening_reads_no_weights(large, monkeypatch):
    sizes, read = [], stores.SourceFile.read
    monkeypatch.setattr(stores.SourceFile, "read", lambda self, at, size: sizes.append(size) or read(self, at, size))
    gk.load(large)
    assert 0 < sum(sizes) < 2**19


def test_saving_over_the_archive_keeps_the_open_model_whole(large):
    model = gk.load(large)
    model.save(large)
    assert_gives_pytorchs_results(model, "stack")
    assert_gives_pytorchs_results(gk.load(large), "stack")


def test_survey_and_the_command_line_take_archives(tmp_path):
    (tmp_path / "a.pt2").write_bytes(recorded()["stack.pt2"])
    assert list(gk.survey(tmp_path, progress=False)["format"]) == ["export"]
    assert main(["fix", str(tmp_path / "a.pt2"), "-o", str(tmp_path / "a.onnx")]) == 0
    assert_gives_pytorchs_results(gk.load(tmp_path / "a.onnx"), "stack")


def test_the_workbench_opens_an_archive_whatever_its_name(large):
    bench = gk.inspect(large)
    assert bench.model.format == "export"
    bench.lower()
    assert_gives_pytorchs_results(bench.model, "stack")


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_no_pickle_is_opened(tmp_path):
    contents, name = with_payload("stack", "scale", use_pickle=True)
    contents[name] = contents["data/sample_inputs/model.pt"] = pickle.dumps(Touch(tmp_path / "opened"))
    model = gk.load(zipped(contents))
    assert "pickled" in str(model.diagnose())
    assert_gives_pytorchs_results(model.with_weights({"scale": arrays("stack.weights")["scale"]}), "stack")
    assert not (tmp_path / "opened").exists()


def test_the_weights_of_a_fake_export_are_inputs_and_not_zeros():
    contents, name = with_payload("stack", "scale")
    model = gk.load(zipped(contents | {name: b""}))
    assert "b_scale" not in weights(model) and "fake or meta" in str(model.diagnose())


@pytest.mark.parametrize("changes", [{"strides": ints(2)}, {"storage_offset": ints(1)[0]}, {"sizes": ints(2**60)}])
def test_a_view_stays_inside_its_storage(changes):
    model = gk.load(zipped(with_payload("stack", "scale", **changes)[0]))
    with pytest.raises(WeightsError, match="which holds 16"):
        weights(model)["b_scale"].numpy()


def test_a_damaged_weight_is_an_error_and_not_other_numbers():
    contents, name = with_payload("stack", "scale")
    model = gk.load(zipped(contents).replace(contents[name], bytes(16)))
    with pytest.raises(WeightsError, match="checksum"):
        weights(model)["b_scale"].numpy()


def damaged_archives():
    whole = members("stack")
    yield recorded()["stack.pt2"][:5000], "truncated"
    yield recorded("2.7")["stack.pt2"][:-30], "truncated"
    yield recorded()["stack.pt2"].replace(b"aten.gelu", b"aten.relu"), "checksum"
    yield zipped(whole | {MODEL: whole[MODEL][:-9]}), "not valid JSON"
    yield zipped(whole | {MODEL: {"graph_module": []}}), "schema: 'graph_module'"
    yield zipped({name: data for name, data in whole.items() if "weight_0" not in name}), "no 'data/weights/weight_0'"
    yield zipped(with_payload("stack", "scale", strides=ints(-1))[0]), "strides"
    yield zipped(whole, zipfile.ZIP_LZMA), "Deflate"
    yield zipped({"archive_format": "pt2", "data/aotinductor/model/a.so": ""}), "AOTInductor"
    yield zipped({"data/aotinductor/model/a.so": ""}, root=""), "AOTInductor"


@pytest.mark.parametrize(
    ("content", "cause"), list(damaged_archives()), ids=lambda value: value if isinstance(value, str) else ""
)
def test_a_damaged_archive_names_the_cause(content, cause):
    with pytest.raises(LoadError, match=cause):
        gk.load(content)


def test_what_an_archive_unpacks_to_is_bounded(monkeypatch):
    whole = members("stack")
    padded = zipped({MODEL: whole[MODEL] + b" " * 2**24, "archive_format": "pt2"}, zipfile.ZIP_DEFLATED)
    spread = zipped(with_payload("stack", "scale", sizes=ints(2**40), strides=ints(0))[0])
    for content, cause in (
        (padded, "unpacks to"),
        (spread, "unpack to"),
        (zipped(whole | {MODEL: "[" * 10**5}), "deep"),
    ):
        with pytest.raises(LimitError, match=cause):
            gk.load(content)
    understated = padded.replace(struct.pack("<I", len(whole[MODEL]) + 2**24), struct.pack("<I", 100))
    with pytest.raises(LoadError, match="checksum"):
        gk.load(understated)
    monkeypatch.setattr(zip_reader, "MAX_ARCHIVE_MEMBERS", 10)
    with pytest.raises(LimitError, match="members"):
        gk.load(zipped(whole))


def test_saving_does_not_replace_an_archive_with_onnx(tmp_path):
    path = tmp_path / "model.pt2"
    path.write_bytes(archive := zipped(members("stack")))
    with pytest.raises(gk.GraphkitError, match=r"choose an \.onnx name"):
        gk.load(path).save(path)
    assert path.read_bytes() == archive
