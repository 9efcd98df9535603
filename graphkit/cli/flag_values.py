"""What a flag's text may be, and the value that it stands for."""

import argparse
import ast
import math
import re
from contextlib import suppress
from typing import Any


def assignment(text: str) -> tuple[str, str]:
    name, equals, type_text = text.rpartition("=")
    if not equals:
        advice = "; --feed takes arrays" * text.endswith((".npz", ".npy"))
        raise argparse.ArgumentTypeError(f"{text!r} is not like x=float32[batch,3]{advice}")
    return name, type_text


def size(text: str) -> tuple[str, int]:
    name, equals, number = text.rpartition("=")
    if not (equals and number.isdecimal()):
        raise argparse.ArgumentTypeError(f"{text!r} is not like batch=8")
    return name, int(number)


def pass_call(text: str) -> tuple[str, dict[str, Any]]:
    """An option's value is a Python literal, or else a text."""
    name, _, rest = text.partition(":")
    options: dict[str, Any] = {}
    for option in re.split(r",(?=\w+=)", rest) if rest else ():
        key, equals, value = option.partition("=")
        if not equals:
            raise argparse.ArgumentTypeError(f"{text!r} is not like set_opset:version=17")
        options[key] = value
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            options[key] = ast.literal_eval(value)
    return name, options


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def amount(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up")


def seconds(text: str) -> float:
    if not (number := amount(text)):
        raise argparse.ArgumentTypeError("a run needs more than 0 seconds")
    return number


def output_file(text: str) -> str:
    if text == "-":
        raise argparse.ArgumentTypeError("name a file; the result cannot go to standard output")
    return text
