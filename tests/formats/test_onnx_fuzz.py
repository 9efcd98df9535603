"""Mutated ONNX files and type declarations give a result or a GraphkitError. GRAPHKIT_FUZZ_ROUNDS lengthens the run."""

import contextlib
import os
import random
import re
from xml.etree import ElementTree

import onnx
import pytest
from google.protobuf import json_format, text_format
from google.protobuf.descriptor import FieldDescriptor

import graphkit as gk
from tests.formats.prints.models import MODELS, printable, recorded
from tests.formats.samples import SMALL, everything, heavy, small

ROUNDS = int(os.environ.get("GRAPHKIT_FUZZ_ROUNDS", "60"))
NUMBERS = [0, 1, -1, 2, 3, 7, 9, 11, 13, 64, 255, 2**31 - 1, -(2**31)]
OPERATORS = sorted({schema.name for schema in onnx.defs.get_all_schemas_with_history()})
PRINTS = {f"printable_graph {name}": printable(MODELS[name]()) for name in ("control_flow", "attributes")}
PRINTS |= {f"onnx_ir {name}": recorded(name) for name in ("control_flow", "attributes", "functions")}


@pytest.fixture(scope="module")
def models():
    examples = [gk.example(name).to_onnx() for name in ("loop", "constant_fill", "classifier", "dynamic")]
    return [small(), heavy(side=30), everything(), *examples]


def exercise(source, **options):
    """Returns whether the source loaded."""
    try:
        model = gk.load(source, **options)
    except gk.GraphkitError:
        return False
    model.diagnose()
    model.values()
    model.costs()
    ElementTree.fromstring(model.draw().svg.encode())
    fixed = model.fix()
    gk.compare(model, fixed).table()
    with contextlib.suppress(gk.GraphkitError):
        fixed.to_onnx()
    return True


def mutate_pieces(pieces, spare, rng):
    pieces = list(pieces)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(pieces) or 1)
        end = start + rng.choice([0, 1, 1, 1, 2, 8])
        other = rng.randrange(len(pieces) or 1)
        pieces[start:end] = rng.choice(
            [[], [rng.choice(spare)], [rng.choice(spare)], pieces[other : other + end - start]]
        )
    return pieces[: rng.randrange(len(pieces) + 1)] if rng.random() < 0.05 else pieces


def messages_in(message):
    yield message
    for field, content in message.ListFields():
        if field.message_type:
            for inner in [content] if field.has_presence else content:
                yield from messages_in(inner)


def mutate_message(model, rng):
    """Stays valid protobuf, so that every mutation reaches inference, the passes and the diagram."""
    messages = list(messages_in(model))
    names = [name for message in messages if isinstance(message, onnx.NodeProto) for name in message.output]
    for _ in range(rng.randint(1, 4)):
        message = rng.choice(messages)
        if not (filled := message.ListFields()):
            continue
        field, content = rng.choice(filled)
        new = {
            FieldDescriptor.TYPE_STRING: rng.choice(OPERATORS if field.name == "op_type" else ["", "<&\0>", *names]),
            FieldDescriptor.TYPE_INT64: rng.choice([*NUMBERS, 2**63 - 1, -(2**63)]),
            FieldDescriptor.TYPE_INT32: rng.choice(NUMBERS),
            FieldDescriptor.TYPE_FLOAT: rng.choice([0.0, -1.0, float("nan"), float("inf")]),
            FieldDescriptor.TYPE_ENUM: rng.randrange(15 if field.name == "type" else 2),
        }.get(field.type)
        if new is not None and rng.random() < 0.8:
            if not field.has_presence:
                content[rng.randrange(len(content))] = new
            else:
                setattr(message, field.name, new)
        elif not field.has_presence and rng.random() < 0.5:
            content.append(rng.choice(content))
        elif not field.has_presence:
            del content[rng.randrange(len(content))]
        else:
            message.ClearField(field.name)
    return model


def test_mutated_bytes(models):
    loaded = 0
    for seed in range(ROUNDS * 3):
        rng = random.Random(seed)
        loaded += exercise(bytes(mutate_pieces(rng.choice(models).SerializeToString(), range(256), rng)))
    assert loaded


def test_mutated_messages(models):
    loaded = 0
    for seed in range(ROUNDS * 2):
        rng = random.Random(seed)
        loaded += exercise(mutate_message(onnx.ModelProto.FromString(rng.choice(models).SerializeToString()), rng))
    assert loaded > ROUNDS


@pytest.mark.parametrize(
    "text",
    [SMALL, text_format.MessageToString(small()), json_format.MessageToJson(small()), *PRINTS.values()],
    ids=["own", "protobuf", "json", *PRINTS],
)
def test_mutated_text(text):
    tokens = re.findall(r"\w+|\s+|.", text)
    spare = [*tokens, "```", "9" * 30, "-1", "\\", "\0", "é", "1e999", "null"]
    sources = ("".join(mutate_pieces(tokens, spare, random.Random(seed))).encode() for seed in range(ROUNDS))
    assert sum(map(exercise, sources))


def test_mutated_type_declarations():
    model = gk.example("dynamic")
    tokens = re.findall(r"\w+|.", "float32[batch,3,2*h + 1,(w - 1)//2]")
    spare = [*tokens, "?", "**", "%", "0", "-1", "9" * 30, "min", "__import__", "'", ".", "(" * 500]
    texts = ("".join(mutate_pieces(tokens, spare, random.Random(seed))) for seed in range(ROUNDS * 2))
    assert sum(exercise(model, inputs={"image": text}) for text in texts)
