"""Operator families and their colours, for ONNX, ATen and Caffe2 alike."""

import re
from functools import lru_cache
from typing import NamedTuple


class Family(NamedTuple):
    label: str
    color: str


# Paul Tol's "light" scheme: distinct to colour-blind readers, and made to lie under black text.
LAYER = Family("layer", "#77aadd")
ACTIVATION = Family("activation", "#ffaabb")
NORMALIZATION = Family("normalisation", "#44bb99")
REDUCTION = Family("pool, reduce", "#bbcc33")
ARITHMETIC = Family("arithmetic", "#eedd88")
MOVEMENT = Family("shape, index", "#99ddff")
CONVERSION = Family("cast, quantise", "#aaaa00")
CONTROL = Family("control flow", "#ee8866")
OTHER = Family("constant, other", "#dddddd")
FAMILIES = (LAYER, ACTIVATION, NORMALIZATION, REDUCTION, ARITHMETIC, MOVEMENT, CONVERSION, CONTROL, OTHER)

# Repairs and exporters scatter these, and they do not make one layer differ from the next.
INCIDENTAL = frozenset({"Cast", "Identity", "Constant", "_assert_tensor_metadata", "_assert_scalar", "alias"})

_CONSTANTS = "constant.*|.*fill|.*like|zeros|ones|full|empty|rand.*|a?range|getattr"

# Matched whole against the name in lower case without underscores; the first match wins.
_PATTERNS = (
    (CONTROL, "if|loop|scan|while|do|sequencemap|call(method|function)|.*fusiongroup|differentiablegraph|pythonop"),
    (CONTROL, "cond|whileloop|mapimpl|wrapwith.*|invokesubgraph"),
    (
        CONVERSION,
        "cast.*|bitcast|to(copy)?|typeas|numtotensor|int|float|bool|scalarimplicit|(de|dynamic)?quantize(linear)?",
    ),
    (OTHER, _CONSTANTS),
    (
        LAYER,
        r".*conv(\dd|olution|transpose.*|integer|relu)?|.*matmul.*|.*gemm.*|fc.*|linear|addmm|b?mm|baddbmm|einsum"
        "|.*lstm.*|gru.*|rnn.*|recurrent.*|.*attention.*|embedding.*|treeensemble.*|svm.*|linear(classifier|regressor)",
    ),
    (NORMALIZATION, ".*norm(alization|alizer|alize|legit.*)?|lrn|spatialbn|affinechannel|imagescaler|scaler|.*dropout"),
    (ACTIVATION, ".*elu6?|.*sigmoid|(hard)?tanh|.*softmax|hardmax|softplus|softsign|.*swish|silu|mish|threshold|glu"),
    (
        REDUCTION,
        ".*pool.*|.*reduce.*|arg(max|min)|topk|nonmaxsuppression|nms|sort|cumsum|mean|var|std|a(ll|ny)|roi.*|sparselengths.*",
    ),
    (
        MOVEMENT,
        "shape|(sym)?size|dim|reshape.*|view.*|flatten|(un)?squeeze|expand.*|t|transpose|permute|contiguous|concat.*|cat"
        "|stack|.*split.*|.*chunk|.*slice|select|narrow|.*gather.*|scatter.*|index.*|tile|repeat|.*pad.*|resize.*"
        "|upsample.*|identity|copy|clone|detach|alias|.*shuffle|depthtospace|spacetodepth|n[chw]{3}2n[chw]{3}|nonzero"
        "|compress|onehot|trilu|tri[lu]|unbind|flip|(list|tuple).*|sequence.*|optional.*|getitem|append|len",
    ),
    (
        ARITHMETIC,
        "add.*|r?sub|mul|(floor|true)?div(ide)?|pow|r?sqrt|sqr|exp|log.*|neg(ative)?|abs|sign|erf|a?(sin|cos|tan)h?"
        "|floor|ceil|round|reciprocal|f?mod|remainder|sum(relu)?|m(ax|in)(imum)?|clip|clamp.*|scale|where|and|x?or|not"
        "|equal|(greater|less)(orequal)?|eq|ne|[gl][te]|bit.*|is(nan|inf)|qlinear(add|mul)",
    ),
)


@lru_cache(maxsize=4096)
def family_of(op: str) -> Family:
    return next((family for family, pattern in _PATTERNS if re.fullmatch(pattern, _plain(op))), OTHER)


def multiplies_activations(op: str) -> bool:
    """Whether a layer's second operand may be a result rather than a weight."""
    return re.search("matmul|^b?mm$|baddbmm|einsum|attention", _plain(op)) is not None


def makes_constant(op: str) -> bool:
    return re.fullmatch(_CONSTANTS, _plain(op)) is not None


def _plain(op: str) -> str:
    return op[:64].lower().replace("_", "").removeprefix("int8")
