"""The lists in which ai.onnx.ml's operators hold a model: their lengths, and the features and nodes that they name."""

from collections.abc import Iterator

import numpy as np

from graphkit.ir import Tensor
from graphkit.ir.lists import list_array, list_items
from graphkit.messages import counted, listed
from graphkit.repairs.kernel_limits.attributes import TREES
from graphkit.repairs.kernel_limits.checking import ATTRIBUTE_VALUE, OPERAND_SHAPE, OUT_OF_RANGE, Fault, Use, limit

_LABELS = "classlabels_ints|classlabels_int64s|classlabels_strings"
_NODES = "nodes_treeids nodes_nodeids nodes_featureids nodes_modes nodes_truenodeids nodes_falsenodeids"
_SPLITS = f"{_NODES} nodes_values|nodes_values_as_tensor"
# Each text names lists that must be equally long, and given. A list may have several spellings.
_PARALLEL = {
    "ml.CategoryMapper": ["cats_int64s cats_strings"],
    "ml.Imputer": ["imputed_value_floats|imputed_value_int64s"],
    "ml.LinearClassifier": ["coefficients", "intercepts"],
    "ml.LinearRegressor": ["coefficients"],
    "ml.OneHotEncoder": ["cats_int64s|cats_strings"],
    "ml.Scaler": ["scale offset"],
    "ml.SVMClassifier": [_LABELS, "coefficients", "rho"],
    "ml.SVMRegressor": ["coefficients", "rho"],
    "ml.TreeEnsemble": [
        "nodes_modes nodes_featureids nodes_splits "
        "nodes_truenodeids nodes_trueleafs nodes_falsenodeids nodes_falseleafs",
        "leaf_targetids leaf_weights",
    ],
    "ml.TreeEnsembleClassifier": [
        _LABELS,
        _SPLITS,
        "class_treeids class_nodeids class_ids class_weights|class_weights_as_tensor",
    ],
    "ml.TreeEnsembleRegressor": [
        _SPLITS,
        "target_treeids target_nodeids target_ids target_weights|target_weights_as_tensor",
    ],
    "ml.ZipMap": [_LABELS],
}


def _length(use: Use, spellings: str) -> int:
    for attribute in filter(None, map(use.node.attribute, spellings.split("|"))):
        is_tensor = attribute.kind == "tensor" and isinstance(attribute.value, Tensor)
        if count := attribute.value.size if is_tensor else len(list_items(attribute)):
            return count
    return 0


def _equally_long(use: Use, names: str) -> Iterator[Fault]:
    lengths = {name.partition("|")[0]: _length(use, name) for name in names.split()}
    first, *others = lengths
    if odd := next((name for name in others if lengths[name] != lengths[first]), None):
        text = f"has {lengths[first]:,} {first} and {lengths[odd]:,} {odd}, where onnxruntime needs as many of each"
        yield Fault(ATTRIBUTE_VALUE, text)


@limit(*_PARALLEL, stage=0)
def parallel_lists(use: Use) -> Iterator[Fault]:
    for names in _PARALLEL[use.key]:
        yield from _equally_long(use, names)
        if " " not in names and not _length(use, names):
            spellings = [name for name in names.split("|") if name in use.defined.attributes]
            yield Fault(ATTRIBUTE_VALUE, f"has no {listed(spellings, 'or')}, which onnxruntime needs")


@limit("ml.LabelEncoder", stage=0)
def keys_and_values(use: Use) -> Iterator[Fault]:
    keys, values = (
        "|".join(one.name for one in use.node.attributes if one.name.startswith(side)) for side in ("keys_", "values_")
    )
    if use.defined.since > 1:
        yield from _equally_long(use, f"{keys or 'keys'} {values or 'values'}")


def _features(use: Use, axis: int = -1) -> int | None:
    size = use.size(0, min(axis, (use.fact(0).rank or 0) - 1))
    return size if isinstance(size, int) else None


def _made_for(use: Use, count: int, source: str) -> Fault:
    text = f"has {source} for {counted(count, 'feature')}, and reads {use.node.inputs[0]!r}, which is {use.fact(0)}"
    return Fault(OPERAND_SHAPE, text, (0,))


@limit("ml.Scaler", "ml.ZipMap")
def one_for_each_feature(use: Use) -> Iterator[Fault]:
    is_scaler = use.node.op == "Scaler"
    count = _length(use, "scale" if is_scaler else _LABELS)
    if _features(use, 1) not in (None, count) and not (is_scaler and count == 1):
        yield _made_for(use, count, "scales" if is_scaler else "labels")


@limit("ml.LinearClassifier", "ml.LinearRegressor")
def linear_coefficients(use: Use) -> Iterator[Fault]:
    is_classifier, count = use.node.op == "LinearClassifier", _length(use, "coefficients")
    rows = _length(use, "intercepts") if is_classifier else use.node.attr("targets", 1)
    if is_classifier and rows > 1 and _length(use, _LABELS) < rows:
        yield Fault(ATTRIBUTE_VALUE, f"has {rows} intercepts and {counted(_length(use, _LABELS), 'class label')}")
    elif is_classifier and count % rows:
        yield Fault(ATTRIBUTE_VALUE, f"has {count:,} coefficients, which {rows} classes cannot share")
    elif count < rows * (_features(use) or 0):
        yield _made_for(use, count // rows, "coefficients")


@limit("ml.SVMClassifier", "ml.SVMRegressor")
def support_vectors(use: Use) -> Iterator[Fault]:
    per_class, numbers = use.node.attr("vectors_per_class", ()), _length(use, "support_vectors")
    vectors = sum(per_class) or max(use.node.attr("n_supports", 0), 0)
    yield from _equally_long(use, "prob_a prob_b")
    if use.node.attribute("kernel_params") is None or _length(use, "kernel_params") not in (0, 3):
        yield use.refuses("kernel_params", "three numbers: gamma, coef0 and degree")
    if not vectors:
        return
    if per_class and len(per_class) != _length(use, _LABELS):
        yield use.refuses("vectors_per_class", f"a count for each of {_length(use, _LABELS)} classes")
    elif not numbers or numbers % vectors or _length(use, "coefficients") < vectors * max(len(per_class) - 1, 1):
        yield Fault(ATTRIBUTE_VALUE, f"has support_vectors or coefficients that do not fit its {vectors:,} vectors")
    elif _features(use) not in (None, numbers // vectors):
        yield _made_for(use, numbers // vectors, "support vectors")


def _numbers(use: Use, name: str) -> np.ndarray:
    return list_array(use.node.attribute(name))


def _outside(name: str, numbers: np.ndarray, count: int | None, what: str) -> Iterator[Fault]:
    if numbers.size and (numbers.min() < 0 or (count is not None and numbers.max() >= count)):
        odd = numbers.min() if numbers.min() < 0 else numbers.max()
        have = "they count from 0" if count is None else f"there {'is' if count == 1 else 'are'} {counted(count, what)}"
        yield Fault(OUT_OF_RANGE, f"has {odd} among its {name}, and {have}", (0,) if what == "feature" else ())


def _at_branches(use: Use, suspect: np.ndarray) -> np.ndarray:
    """Those of the suspect rows that are no leaves, whose features and children mean nothing."""
    modes = list_items(use.node.attribute("nodes_modes"))
    return np.array([row for row in np.flatnonzero(suspect).tolist() if modes[row] != "LEAF"], np.intp)


@limit(*TREES.split(), "ml.TreeEnsemble")
def tree_references(use: Use) -> Iterator[Fault]:
    op, features, width = use.node.op, _numbers(use, "nodes_featureids"), _features(use)
    if op != "TreeEnsemble":
        features = features[_at_branches(use, (features < 0) | (features >= (width or np.inf)))]
    yield from _outside("nodes_featureids", features, width, "feature")
    name = {"TreeEnsemble": "leaf_targetids", "TreeEnsembleRegressor": "target_ids"}.get(op, "class_ids")
    targets = _length(use, _LABELS) or use.node.attr("n_targets")
    if not targets:
        yield use.refuses("n_targets", "it stated")
        return
    yield from _outside(name, _numbers(use, name), targets, "label" if name == "class_ids" else "target")
    if op == "TreeEnsembleRegressor" and _length(use, "base_values") not in (0, targets):
        yield use.refuses("base_values", f"one for each of {counted(targets, 'target')}")


@limit("ml.TreeEnsemble")
def numbered_children(use: Use) -> Iterator[Fault]:
    branches, leaves = _length(use, "nodes_featureids"), _length(use, "leaf_targetids")
    yield from _outside("tree_roots", _numbers(use, "tree_roots"), branches, "node")
    for side in ("true", "false"):
        children, is_leaf = _numbers(use, name := f"nodes_{side}nodeids"), _numbers(use, f"nodes_{side}leafs") != 0
        yield from _outside(name, children[is_leaf], leaves, "leaf weight")
        yield from _outside(name, children[~is_leaf], branches, "node")


@limit(*TREES.split())
def named_children(use: Use) -> Iterator[Fault]:
    def keys(trees: np.ndarray, name: str) -> np.ndarray:
        return np.asarray((trees << 32) + _numbers(use, name))

    trees = _numbers(use, "nodes_treeids")
    nodes = keys(trees, "nodes_nodeids")
    known = np.sort(nodes)

    def absent(wanted: np.ndarray) -> np.ndarray:
        return np.asarray(known[np.searchsorted(known, wanted).clip(max=known.size - 1)] != wanted)

    if (known[1:] == known[:-1]).any():
        yield Fault(ATTRIBUTE_VALUE, "numbers two nodes of one tree alike")
    elif known.size:
        for name in ("nodes_truenodeids", "nodes_falsenodeids"):
            if (rows := _at_branches(use, absent(keys(trees, name)) | (keys(trees, name) == nodes))).size:
                child, tree = _numbers(use, name)[rows[0]], trees[rows[0]]
                yield Fault(OUT_OF_RANGE, f"has {child} among its {name}, and tree {tree} has no other such node")
        side = "class" if use.node.op == "TreeEnsembleClassifier" else "target"
        if absent(keys(_numbers(use, f"{side}_treeids"), f"{side}_nodeids")).any():
            yield Fault(OUT_OF_RANGE, f"has a weight for a node that does not exist, among its {side}_nodeids")


@limit("TfIdfVectorizer")
def gram_lengths(use: Use) -> Iterator[Fault]:
    if not use.node.attr("min_gram_length") <= use.node.attr("max_gram_length") <= _length(use, "ngram_counts"):
        yield use.refuses("max_gram_length", "at least min_gram_length, and at most the number of ngram_counts")
    if _length(use, "weights"):
        yield from _equally_long(use, "ngram_indexes weights")
