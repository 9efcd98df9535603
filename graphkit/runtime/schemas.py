"""Operators as the installed onnxruntime knows them: ONNX's definitions and, for the rest, its own."""

from functools import cache, lru_cache
from typing import Any

from graphkit.ir import dtypes
from graphkit.ops.schema import Signature, onnx_operators, onnx_signature, read_signature
from graphkit.ops.versions import newest_opset
from graphkit.runtime import kernels


@cache
def known_operators() -> dict[str, frozenset[str]]:
    """By domain, at any opset."""
    known = kernels.all_schemas().keys() | onnx_operators()
    domains = sorted({domain for domain, _ in known})
    return {domain: frozenset(op for own, op in known if own == domain) for domain in domains}


@lru_cache(maxsize=4096)
def signature(domain: str, op: str, opset: int | None) -> Signature | None:
    """The definition in force at `opset`, or None. The runtime's counts where it is newer than all of onnx's."""
    standard = onnx_signature(domain, op, opset)
    if opset is None or (standard and (domain or opset <= newest_opset())):
        return standard
    schema = kernels.runtime_schema(domain, op, opset)
    if schema is None or (standard and (schema.since_version <= newest_opset() or _only_adds_types(schema, standard))):
        return standard
    return read_signature(schema) if schema.since_version == opset else signature(domain, op, schema.since_version)


def _only_adds_types(schema: Any, standard: Signature) -> bool:
    """Of which the installed onnx knows none. Its own definition then says the same, and has defaults and functions."""

    def form(defined: Signature) -> object:
        types = [formal.allowed & dtypes.ALL for formal in (*defined.inputs, *defined.outputs)]
        return defined.deprecated, defined.attributes, defined.input_counts, defined.output_counts, types

    return form(read_signature(schema)) == form(standard)
