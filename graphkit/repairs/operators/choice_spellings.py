"""An attribute's choice in another letter case, or under the name that another framework gives it."""

from collections.abc import Iterator

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node
from graphkit.ops.traits import CONVOLUTIONS, POOLS
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.offers import offer
from graphkit.rewrite.opsets.conversion import opset_at
from graphkit.rewrite.opsets.resize import COORDINATES
from graphkit.rewrite.registry import code, define_pass, node_check
from graphkit.rewrite.rewriter import setting

CHOICE_SPELLING = code("choice-spelling", "An attribute names a choice in a spelling that the runtime does not take.")
SPELL_CHOICES = define_pass("spell_choices", "Spells an attribute's choice as ONNX does, as 'linear' for 'bilinear'.")


def _spellings(choices: str, **synonyms: str) -> dict[str, str]:
    return {choice.lower(): choice for choice in choices.split()} | synonyms


# TensorFlow's SAME puts the odd pad at the end.
_AUTO_PAD = {"auto_pad": _spellings("NOTSET VALID SAME_UPPER SAME_LOWER", same="SAME_UPPER")}
_INTERPOLATION = _spellings("nearest linear cubic", bilinear="linear", trilinear="linear", bicubic="cubic")
_CHOICES = {
    **dict.fromkeys((*CONVOLUTIONS, *POOLS), _AUTO_PAD),
    "BitShift": {"direction": _spellings("LEFT RIGHT")},
    "DepthToSpace": {"mode": _spellings("DCR CRD")},
    "Gelu": {"approximate": _spellings("none tanh")},
    "GridSample": {
        "mode": _INTERPOLATION,
        "padding_mode": _spellings(
            "zeros border reflection", zero="zeros", edge="border", replicate="border", replication="border"
        )
        | {"reflect": "reflection"},
    },
    "Pad": {
        "mode": _spellings(
            "constant reflect edge wrap", reflection="reflect", replicate="edge", replication="edge", circular="wrap"
        )
    },
    "Resize": {
        "mode": _INTERPOLATION,
        "nearest_mode": _spellings("round_prefer_floor round_prefer_ceil floor ceil"),
        "keep_aspect_ratio_policy": _spellings("stretch not_larger not_smaller"),
        COORDINATES: _spellings(
            "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric tf_crop_and_resize"
        ),
    },
    "Upsample": {"mode": _spellings("nearest linear", trilinear="linear")},
}
# These are ONNX's own at some opset, and so are converted as that opset's form.
_GRID_MODES = ("linear", "cubic", "bilinear", "bicubic")


@node_check(*_CHOICES)
def choice_spellings(node: Node, analysis: Analysis) -> Iterator[Finding]:
    meant = {}
    for name, spellings in _CHOICES[node.op].items():
        given = node.attr(name)
        if not isinstance(given, str) or (choice := spellings.get(given.strip().lower(), given)) == given:
            continue
        if node.op == "GridSample" and choice in _GRID_MODES:
            if given in _GRID_MODES:
                continue
            choice = choice if opset_at(analysis, node) >= 20 else f"bi{choice}"
        meant[name] = choice
    if meant:
        has = " and ".join(f"{name}={node.attr(name)!r}" for name in meant)
        needs = " and ".join(map(repr, meant.values()))
        found = finding(CHOICE_SPELLING, f"{node.label} has {has}, which ONNX spells {needs}", node).superseding()
        yield offer(found, analysis, node, SPELL_CHOICES, setting(**meant), f"gave {node.label} {needs} for {has}")
