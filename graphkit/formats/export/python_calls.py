"""The ATen operator that a call of `torch.*`, `F.*`, a tensor's method or one of torch.nn's modules stands for.

Only a call whose meaning is certain is translated. The parameters below are named as PyTorch's are.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from graphkit.formats.export.overloads import kind_of, matching
from graphkit.formats.export.program import GETITEM, Call, Named, Ref, Target

# The operator's name, its arguments, and perhaps a dict of keywords. None if these arguments mean something else.
_Form: TypeAlias = Callable[..., tuple[Any, ...] | None]

FUNCTIONAL = "torch.nn.functional"
# Modules whose functions take the arguments of the operator of the same name, and that name's prefix.
_PREFIXES = dict.fromkeys(("torch", "torch._C._nn", "torch._VF", "torch._C._VariableFunctions", "torch.functional"), "")
_PREFIXES |= {"torch.linalg": "linalg_", "torch.special": "special_", "torch._C._linalg": "", "torch._C._special": ""}
_PREFIXES |= {"torch.fft": "fft_", "torch._C._fft": ""}
# They pad the signal first, or have another default reduction.
_OTHER_IN_PYTHON = ("stft", "istft", "kl_div", "binary_cross_entropy_with_logits")
_PROPERTIES = {"shape": "size", "ndim": "dim", "T": "numpy_T", "mT": "mT", "data": "detach"}
_CASTS = {"float": "float32", "double": "float64", "half": "float16", "long": "int64", "int": "int32"}
_CASTS |= {"bool": "bool", "bfloat16": "bfloat16", "short": "int16", "char": "int8", "byte": "uint8"}
_REDUCTIONS = {"none": 0, "mean": 1, "sum": 2}
_SPATIAL = ("1d", "2d", "3d")


def _in_place(op: str, inplace: Any) -> str:
    return f"{op}_" if inplace else op


def _activation(op: str) -> _Form:
    return lambda input, inplace=False: (_in_place(op, inplace), input)


def _dropout(op: str) -> _Form:
    return lambda input, p=0.5, training=True, inplace=False: (_in_place(op, inplace), input, p, training)


def _softmax(op: str) -> _Form:
    return lambda input, dim=None, _stacklevel=3, dtype=None: (op, input, dim, dtype)


def _max_pool(op: str) -> _Form:
    return lambda input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, return_indices=False: (
        *(op + "_with_indices" * (return_indices is True), input, kernel_size),
        *(() if stride is None else stride, padding, dilation, ceil_mode),
    )


def _avg_pool(op: str) -> _Form:
    def form(
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: Any = False,
        count_include_pad: Any = True,
        divisor_override: Any = None,
    ) -> tuple[Any, ...]:
        divisor = [] if divisor_override is None else [divisor_override]
        return op, input, kernel_size, () if stride is None else stride, padding, ceil_mode, count_include_pad, *divisor

    return form


def _distance_loss(op: str) -> _Form:
    return lambda input, target, size_average=None, reduce=None, reduction="mean", weight=None: (
        (op, input, target, _REDUCTIONS.get(reduction)) if (size_average, reduce, weight) == (None,) * 3 else None
    )


def _cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: Any = None,
    ignore_index: Any = -100,
    reduce: Any = None,
    reduction: Any = "mean",
    label_smoothing: Any = 0.0,
) -> tuple[Any, ...] | None:
    if (size_average, reduce) != (None, None):
        return None
    return "cross_entropy_loss", input, target, weight, _REDUCTIONS.get(reduction), ignore_index, label_smoothing


def _interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: Any = "nearest",
    align_corners: Any = None,
    recompute_scale_factor: Any = None,
    antialias: Any = False,
) -> tuple[Any, ...]:
    return "__interpolate", input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias


def _embedding(
    input: Any, weight: Any, padding_idx: Any = None, max_norm: Any = None, *_: Any, **__: Any
) -> tuple[Any, ...] | None:
    """All but `max_norm` only concern gradients."""
    return ("embedding", weight, input) if max_norm is None else None


def _functional_batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: Any = False,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> tuple[Any, ...]:
    return "batch_norm", input, weight, bias, running_mean, running_var, training, momentum, eps, False


def _cast(dtype: str) -> _Form:
    return lambda x: ("to", x, Named("dtype", dtype))


def _unary(op: str) -> _Form:
    return lambda input: (op, input)


_ACTIVATIONS = ("ReLU", "ReLU6", "SELU", "SiLU", "Mish", "Hardswish", "Hardsigmoid")
# The functions of torch.nn.functional that take just what the operator of their name takes.
_AS_IN_ATEN = {
    *("linear", "bilinear", "gelu", "glu", "prelu", "softplus", "softshrink", "hardshrink", "sigmoid", "tanh", "pad"),
    *("pixel_shuffle", "pixel_unshuffle", "channel_shuffle", "one_hot", "cosine_similarity", "pairwise_distance"),
    *("scaled_dot_product_attention", "layer_norm", "group_norm", "rms_norm", "relu_", "elu_", "leaky_relu_"),
    *(f"{op}{spatial}" for op in ("conv", "conv_transpose", "adaptive_avg_pool") for spatial in _SPATIAL),
}
_FUNCTIONAL: dict[str, _Form] = {
    **{name.lower(): _activation(name.lower()) for name in _ACTIVATIONS},
    **{op: _softmax(op) for op in ("softmax", "log_softmax")},
    **{f"max_pool{spatial}": _max_pool(f"max_pool{spatial}") for spatial in _SPATIAL},
    **{f"avg_pool{spatial}": _avg_pool(f"avg_pool{spatial}") for spatial in _SPATIAL},
    **{op: _distance_loss(op) for op in ("mse_loss", "l1_loss")},
    "dropout": _dropout("dropout"),
    "logsigmoid": _unary("log_sigmoid"),
    "cross_entropy": _cross_entropy,
    "embedding": _embedding,
    "interpolate": _interpolate,
    "elu": lambda input, alpha=1.0, inplace=False: (_in_place("elu", inplace), input, alpha),
    "celu": lambda input, alpha=1.0, inplace=False: (_in_place("celu", inplace), input, alpha),
    "leaky_relu": lambda input, negative_slope=0.01, inplace=False: (
        (_in_place("leaky_relu", inplace), input, negative_slope)
    ),
    "hardtanh": lambda input, min_val=-1.0, max_val=1.0, inplace=False: (
        (_in_place("hardtanh", inplace), input, min_val, max_val)
    ),
    "batch_norm": _functional_batch_norm,
    "unfold": lambda input, kernel_size, dilation=1, padding=0, stride=1: (
        ("im2col", input, kernel_size, dilation, padding, stride)
    ),
}


def _listed(operands: tuple[Any, ...]) -> Any:
    return operands[0] if len(operands) == 1 and isinstance(operands[0], tuple) else operands


def _where_method(x: Any, condition: Any, other: Any) -> tuple[Any, ...]:
    return "where", condition, x, other


def _to_method(x: Any, *args: Any, **kwargs: Any) -> tuple[Any, ...] | None:
    """A number is no dtype here, as it is to TorchScript."""
    return None if args and isinstance(args[0], int | float) else ("to", x, *args, kwargs)


def _type_method(x: Any, dtype: Any) -> tuple[Any, ...] | None:
    return ("to", x, dtype) if isinstance(dtype, Named | Ref) else None


_TORCH: dict[str, _Form] = {
    "einsum": lambda equation, *operands: ("einsum", equation, _listed(operands)),
    "norm": lambda input, p="fro", dim=None, keepdim=False, out=None, dtype=None: (
        ("linalg_vector_norm", input, 2 if p == "fro" else p, dim, keepdim) if (out, dtype) == (None, None) else None
    ),
}
_METHODS: dict[str, _Form] = {name: _cast(dtype) for name, dtype in _CASTS.items()}
_METHODS |= {"norm": _TORCH["norm"], "nelement": _unary("numel"), "ndimension": _unary("dim")}
_METHODS["where"], _METHODS["to"], _METHODS["type"] = _where_method, _to_method, _type_method


def _conv(op: str) -> _Form:
    return lambda input, weight, bias, stride, padding, dilation, groups, padding_mode: (
        (op, input, weight, bias, stride, padding, dilation, groups) if padding_mode == "zeros" else None
    )


def _conv_transpose(op: str) -> _Form:
    return lambda input, weight, bias, stride, padding, output_padding, groups, dilation: (
        (op, input, weight, bias, stride, padding, output_padding, groups, dilation)
    )


def _batch_norm(
    input: Any, weight: Any, bias: Any, running_mean: Any, running_var: Any, training: Any, momentum: Any, eps: Any
) -> tuple[Any, ...] | None:
    if momentum is None and training:  # A cumulative average, by a count of batches.
        return None
    uses_batch = training or running_mean is None
    return "batch_norm", input, weight, bias, running_mean, running_var, uses_batch, momentum or 0.0, eps, False


def _adaptive_pool(op: str) -> _Form:
    return lambda input, output_size: (op, input, output_size)


# A module's attributes come as keywords, of which each form takes those that it names.
_MODULES: dict[str, _Form] = {
    **{name: _FUNCTIONAL[name.lower()] for name in (*_ACTIVATIONS, "ELU", "CELU", "Hardtanh", "Softmax", "Dropout")},
    **{name: _unary(name.lower()) for name in ("Sigmoid", "Tanh")},
    **{f"Conv{spatial}": _conv(f"conv{spatial}") for spatial in _SPATIAL},
    **{f"ConvTranspose{spatial}": _conv_transpose(f"conv_transpose{spatial}") for spatial in _SPATIAL},
    **{f"BatchNorm{spatial}": _batch_norm for spatial in _SPATIAL},
    **{f"MaxPool{spatial}": _FUNCTIONAL[f"max_pool{spatial}"] for spatial in _SPATIAL},
    **{f"AvgPool{spatial}": _FUNCTIONAL[f"avg_pool{spatial}"] for spatial in _SPATIAL},
    **{f"AdaptiveAvgPool{spatial}": _adaptive_pool(f"adaptive_avg_pool{spatial}") for spatial in _SPATIAL},
    **{f"Dropout{spatial}": lambda input, training: None if training else ("alias", input) for spatial in _SPATIAL},
    "Identity": _unary("alias"),
    "LeakyReLU": _FUNCTIONAL["leaky_relu"],
    "LogSoftmax": _FUNCTIONAL["log_softmax"],
    "Embedding": _embedding,
    "Upsample": _interpolate,
    "Linear": lambda input, weight, bias: ("linear", input, weight, bias),
    "GELU": lambda input, approximate: ("gelu", input, {"approximate": approximate}),
    "PReLU": lambda input, weight: ("prelu", input, weight),
    "Softplus": lambda input, beta, threshold: ("softplus", input, beta, threshold),
    "Flatten": lambda input, start_dim, end_dim: ("flatten", input, start_dim, end_dim),
    "Unflatten": lambda input, dim, unflattened_size: ("unflatten", input, dim, unflattened_size),
    "PixelShuffle": lambda input, upscale_factor: ("pixel_shuffle", input, upscale_factor),
    "ZeroPad2d": lambda input, padding: ("constant_pad_nd", input, padding),
    "ReflectionPad2d": lambda input, padding: ("reflection_pad2d", input, padding),
    "RMSNorm": lambda input, normalized_shape, weight, eps: ("rms_norm", input, normalized_shape, weight, eps),
    "GroupNorm": lambda input, num_groups, weight, bias, eps: ("group_norm", input, num_groups, weight, bias, eps),
    "LayerNorm": lambda input, normalized_shape, weight, bias, eps: (
        ("layer_norm", input, normalized_shape, weight, bias, eps)
    ),
}


def as_operator(call: Call, kinds: Mapping[str, str], module_classes: Mapping[str, str]) -> Call:
    """The call itself, if it is no certain ATen call."""
    target = call.target
    if target.kind == "operator":
        return call
    if target == Target("function", "builtins", "getattr") and len(call.args) == 2:
        return _property(call, kinds)
    kwargs = {key: item for key, item in call.kwargs.items() if key != "requires_grad" and (key, item) != ("out", None)}
    if target.kind == "module":
        found = _module_form(call, module_classes.get(target.name, ""))
    elif form := _special_form(target):
        found = _applied(form, call.args, kwargs)
    else:
        found = (op, *call.args, kwargs) if (op := _namesake(target)) else None
    if found is None:
        return call
    op, *args = found
    keywords = args.pop() if args and isinstance(args[-1], dict) else {}
    if matching(op, tuple(args), keywords, kinds) is None:
        return call
    return replace(call, target=Target("operator", "aten", op), args=tuple(args), kwargs=keywords)


def _special_form(target: Target) -> _Form | None:
    if target.kind == "method":
        return _METHODS.get(target.name)
    if target.namespace == FUNCTIONAL:
        return _FUNCTIONAL.get(target.name)
    return _TORCH.get(target.name) if target.namespace in ("torch", "torch.functional") else None


def _namesake(target: Target) -> str | None:
    if target.name in _OTHER_IN_PYTHON:
        return None
    if target == Target("function", "torch._C", "_set_grad_enabled"):  # Dynamo's ends of a `no_grad` block.
        return "set_grad_enabled"
    if target.kind == "method" or target == Target("function", "operator", "matmul"):
        return target.name
    if target.namespace == FUNCTIONAL:
        return target.name if target.name in _AS_IN_ATEN else None
    return _PREFIXES[target.namespace] + target.name if target.namespace in _PREFIXES else None


def _applied(form: _Form, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Any, ...] | None:
    try:
        inspect.signature(form).bind(*args, **kwargs)
    except TypeError:
        return None
    return form(*args, **kwargs)


def _module_form(call: Call, class_name: str) -> tuple[Any, ...] | None:
    """A print names no attributes; a live module's reader gives them all, `training` among them."""
    form = _MODULES.get(class_name.rpartition(".")[2]) if class_name.startswith("torch.nn.modules.") else None
    if form is None or "training" not in call.kwargs or len(call.args) != 1:
        return None
    names = inspect.signature(form).parameters
    return _applied(form, call.args, {key: item for key, item in call.kwargs.items() if key in names})


def _property(call: Call, kinds: Mapping[str, str]) -> Call:
    owner, name = call.args
    if kind_of(owner, kinds) == "tuple" and name in ("values", "indices"):
        return replace(call, target=GETITEM, args=(owner, int(name == "indices")))
    if kind_of(owner, kinds) != "Tensor" or not isinstance(name, str):
        return call
    if name in ("dtype", "device"):
        return replace(call, target=Target("operator", "prim", name), args=(owner,))
    if name in _PROPERTIES:
        return replace(call, target=Target("operator", "aten", _PROPERTIES[name]), args=(owner,))
    return call
