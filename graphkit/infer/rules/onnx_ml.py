"""The ai.onnx.ml domain, and the default domain's operators on text."""

import functools

from graphkit.infer.call import Call, Undecided
from graphkit.infer.registry import rule
from graphkit.infer.rules.elementwise import like_input
from graphkit.ir import Dim, Fact, Tensor
from graphkit.ir.dims import product
from graphkit.ir.lists import list_items

ml_rule = functools.partial(rule, domain="ai.onnx.ml", unstated_from=1)

ml_rule("Binarizer", "Imputer")(like_input)


def _count(call: Call, *names: str) -> int:
    """The length of the first of these lists that the node has."""
    for attribute in filter(None, map(call.node.attribute, names)):
        if attribute.kind == "tensor" and isinstance(attribute.value, Tensor):
            return attribute.value.size
        if count := len(list_items(attribute)):
            return count
    return 0


def _rows(x: Fact) -> Dim:
    """A single row may come without its batch axis."""
    return None if x.shape is None else x.shape[0] if len(x.shape) > 1 else 1


def _labels(call: Call) -> tuple[str, int]:
    texts = _count(call, "classlabels_strings")
    return ("object", texts) if texts else ("int64", _count(call, "classlabels_ints", "classlabels_int64s"))


@ml_rule("Normalizer", "Scaler")
def as_floats(call: Call, x: Fact) -> Fact:
    return Fact("float32", x.shape)


@ml_rule("ArrayFeatureExtractor")
def array_feature_extractor(call: Call, x: Fact, indices: Fact) -> Fact:
    count = None if indices.shape is None else product(indices.shape)
    if x.shape:
        call.require_indices(1, x.shape[-1])
    # A single row gains a batch axis in onnxruntime and in ONNX's reference, though not in ONNX's inference.
    return Fact(x.dtype, (*(x.shape[:-1] or (1,)), count) if x.shape else None)


@ml_rule("CategoryMapper")
def category_mapper(call: Call, x: Fact) -> Fact:
    return Fact(x.dtype and ("int64" if x.dtype == "object" else "object"), x.shape)


@ml_rule("LabelEncoder")
def label_encoder(call: Call, x: Fact) -> Fact:
    if isinstance(values := call.node.attr("values_tensor"), Tensor):
        return Fact(values.dtype, x.shape)
    for name, dtype in (("values_strings", "object"), ("values_int64s", "int64"), ("values_floats", "float32")):
        if _count(call, name):
            return Fact(dtype, x.shape)
    return category_mapper(call, x)


@ml_rule("OneHotEncoder")
def one_hot_encoder(call: Call, x: Fact) -> Fact:
    return Fact("float32", None if x.shape is None else (*x.shape, _count(call, "cats_int64s", "cats_strings")))


@ml_rule("DictVectorizer")
def dict_vectorizer(call: Call, x: Fact) -> Fact:
    return Fact(x.dtype, (1, _count(call, "string_vocabulary", "int64_vocabulary")))


@ml_rule("FeatureVectorizer")
def feature_vectorizer(call: Call, x: Fact) -> Fact:
    return Fact("float32", (_rows(x), sum(call.integers("inputdimensions") or ()) or None))


@ml_rule("CastMap")
def cast_map(call: Call) -> Fact:
    dtype = {"TO_FLOAT": "float32", "TO_INT64": "int64", "TO_STRING": "object"}.get(call.text("cast_to", "TO_FLOAT"))
    return Fact(dtype, (1, call.integer("max_map", 1) if call.text("map_form") == "SPARSE" else None))


@ml_rule("ZipMap")
def zip_map(call: Call) -> Fact:
    return Fact("float32", container=("sequence", f"map[{_labels(call)[0]}]"))


@ml_rule("LinearClassifier", "TreeEnsembleClassifier", "SVMClassifier")
def classifier(call: Call, x: Fact) -> list[Fact]:
    dtype, classes = _labels(call)
    if call.node.op == "SVMClassifier" and _count(call, "vectors_per_class") and not _count(call, "prob_a"):
        classes = max(classes * (classes - 1) // 2, 2)  # Without probabilities, a score for each pair of classes.
    return [Fact(dtype, (_rows(x),)), Fact("float32", (_rows(x), classes if classes > 1 else None))]


@ml_rule("LinearRegressor", "SVMRegressor", "TreeEnsembleRegressor", "TreeEnsemble")
def regressor(call: Call, x: Fact) -> Fact:
    targets = call.integer("n_targets") if call.node.op.startswith("Tree") else call.integer("targets", 1)
    return Fact(x.dtype if call.node.op == "TreeEnsemble" else "float32", (_rows(x), targets))


@rule("StringNormalizer", data_dependent=True)
def string_normalizer(call: Call, x: Fact) -> Fact:
    return Fact("object", x.shape and ((*x.shape[:-1], None) if _count(call, "stopwords") else x.shape))


@rule("StringSplit", data_dependent=True)
def string_split(call: Call, x: Fact) -> list[Fact]:
    return [Fact("object", None if x.shape is None else (*x.shape, None)), Fact("int64", x.shape)]


@rule("TfIdfVectorizer")
def tf_idf_vectorizer(call: Call, x: Fact) -> Fact:
    if not (indexes := call.integers("ngram_indexes")):
        raise Undecided
    return Fact("float32", x.shape and (*x.shape[:-1], max(indexes) + 1))
