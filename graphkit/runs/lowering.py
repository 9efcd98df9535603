"""The lowering that a run uses: for the types of the inputs given, and with every value that can be computed."""

from dataclasses import replace
from typing import Any

import numpy as np

from graphkit import infer
from graphkit.convert import convert
from graphkit.convert.counterparts import Counterparts, counterparts
from graphkit.errors import LoweringError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Fact
from graphkit.runtime.user_arrays import as_input, by_name


def counterparts_for(analysis: Analysis, inputs: Any) -> Counterparts:
    """With as many of the user's values as can be computed from these inputs."""
    if analysis.document.is_onnx:
        return counterparts(analysis)
    typed = typed_by(analysis, inputs)
    try:
        converted = convert(typed, keep_unused=True)
    except LoweringError:
        converted = convert(typed)
    own = dict(zip(typed.wiring.values(), analysis.wiring.values(), strict=True))
    names = {own[value]: name for value, name in converted.counterparts.items() if value in own}
    return Counterparts(analysis, replace(converted, counterparts=names))


def typed_by(analysis: Analysis, inputs: Any) -> Analysis:
    """TorchScript and Caffe2 graphs leave inputs untyped, and the arrays given for them say what they are."""
    document, ports = analysis.document, analysis.wiring.main.inputs
    facts = {value: analysis.fact(value) for value in ports if value.tensor is None}
    untyped = [value for value, fact in facts.items() if None in (fact.dtype, fact.shape) and not fact.container]
    if inputs is None or not untyped:
        return analysis
    given = by_name(inputs, [value.name for value in facts], "inputs")
    declared = list(document.graph.inputs)
    for value in (value for value in untyped if value.name in given):
        array = as_input(item := given[value.name], facts[value], value.name)
        is_default = not hasattr(item, "dtype") and getattr(array, "dtype", None) == "float64"
        if isinstance(array, np.ndarray):
            fact = Fact(facts[value].dtype or ("float32" if is_default else array.dtype.name), array.shape)
            declared[value.position] = replace(declared[value.position], type=fact)
    return infer.analyze(replace(document, graph=replace(document.graph, inputs=tuple(declared))))
