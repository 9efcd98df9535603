"""Operators as the installed onnxruntime knows them: ONNX's definitions and, for the rest, its own."""

from functools import cache, lru_cache

from graphkit.ops.schema import Signature, onnx_operators, onnx_signature, read_signature
from graphkit.runtime import kernels


@cache
def known_operators() -> dict[str, frozenset[str]]:
    """By domain, at any opset."""
    known = kernels.all_schemas().keys() | onnx_operators()
    domains = sorted({domain for domain, _ in known})
    return {domain: frozenset(op for own, op in known if own == domain) for domain in domains}


@lru_cache(maxsize=4096)
def signature(domain: str, op: str, opset: int | None) -> Signature | None:
    """The definition in force at `opset`, or None."""
    if standard := onnx_signature(domain, op, opset):
        return standard
    if opset is None or (schema := kernels.runtime_schema(domain, op, opset)) is None:
        return None
    return read_signature(schema) if schema.since_version == opset else signature(domain, op, schema.since_version)
