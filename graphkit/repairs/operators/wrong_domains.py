"""A node that stands in one domain while its operator is defined in another."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Patch
from graphkit.lower import find_rule
from graphkit.lower.retired.borrowed import BORROWED
from graphkit.ops.schema import Signature
from graphkit.ops.versions import fits, history, refused_type
from graphkit.repairs.queries import KNOWN_DOMAINS, nodes_of
from graphkit.repairs.versions.operator_forms import OTHER_FORM, TOO_EARLY
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import GENERIC_CODES, code, define_pass, document_check
from graphkit.runtime import kernels
from graphkit.runtime.schemas import signature

WRONG_DOMAIN = code("wrong-domain", "A node stands in a domain that lacks its operator, and fits that of another.")
MOVE_TO_DOMAIN = define_pass("move_to_domain", "Moves a node to the domain that defines its operator.")

_TENSORFLOW = "ai.onnx.converters.tensorflow"
# Two domains define these, in forms that can be told apart.
_NAMESAKES = frozenset({"Attention", "Gelu", "RotaryEmbedding"})
# TensorFlow and NumPy have these names too, with other layouts than the runtime's.
_AMBIGUOUS = frozenset({"CropAndResize", "Irfft", "Rfft"})


@document_check
def wrong_domains(analysis: Analysis) -> Iterator[Finding]:
    for node in nodes_of(analysis, _is_suspect):
        if (home := _home(node, analysis)) is None:
            continue
        message = f"{node.label} stands in {_named(node.domain)}, but it is the {node.op} of {_named(home)}"
        symptoms = (TOO_EARLY, OTHER_FORM, *GENERIC_CODES) if node.op in _NAMESAKES else ()
        found = finding(WRONG_DOMAIN, message, node).superseding(*symptoms)
        patch = partial(Patch.replace, node, replace(node, domain=home))
        yield found.fixed_by(MOVE_TO_DOMAIN, patch, f"moved {node.label} to {_named(home)}")


def _named(domain: str) -> str:
    return f"the domain {domain!r}" if domain else "the default domain"


def _is_suspect(domain: str, op: str) -> bool:
    if domain not in KNOWN_DOMAINS:
        return domain == _TENSORFLOW and op in BORROWED
    return op in _NAMESAKES or not (_versions(domain, op) or find_rule(domain, op) or op in _AMBIGUOUS)


def _versions(domain: str, op: str) -> tuple[Signature, ...]:
    own = (signature(domain, op, one.since_version) for one in kernels.runtime_schemas(domain, op))
    return history(op, domain) or tuple(filter(None, own))


def _home(node: Node, analysis: Analysis) -> str | None:
    """The domain of the model's own function of that name, or else the first whose operator the node fits."""
    if node.domain == _TENSORFLOW:
        return ""
    if node.op in _NAMESAKES and _fits_in(node.domain, node, analysis):
        return None
    if owners := {function.domain for function in analysis.document.functions if function.name == node.op}:
        return owners.pop() if len(owners) == 1 and node.domain not in owners and node.op not in _NAMESAKES else None
    homes = (domain for domain in KNOWN_DOMAINS if domain != node.domain and _fits_in(domain, node, analysis))
    return next(homes, "" if node.domain and node.op in BORROWED else None)


def _fits_in(domain: str, node: Node, analysis: Analysis) -> bool:
    facts = analysis.inputs(node)
    second_rank = facts[1].rank if len(facts) > 1 else None
    if node.op == "Attention" and domain != node.domain and second_rank not in ((2,) if domain else (3, 4)):
        return False  # The runtime's reads a matrix of weights where ONNX's reads keys.
    versions = [version for version in _versions(domain, node.op) if fits(node, version)]
    # Types tell only namesakes apart; elsewhere a wrong one is a fault of its own.
    return any(node.op != "RotaryEmbedding" or not refused_type(version, facts, []) for version in versions)
