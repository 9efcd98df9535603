"""Output in which a model's names stay text, with no escape sequences, and advice names flags."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphkit.rewrite import Finding

_COLOURS = {"error": 31, "warning": 33, "note": 36, "good": 32}
_ADVICE = {
    "init_net=": "--init-net",
    "opset=": "--opset",
    "graph=": "--graph",
    "needs a value for": "--pass NAME:OPTION=VALUE",
}
_COMMANDS = {
    "to change a model's opset, apply a pass": "to change a model's opset, give fix --pass set_opset:version=N",
    "you chose to keep ": "--keep names ",
    "ranges, so give your own": "ranges, so pass --feed",
    'apply("to_float16", inputs=...)': "`graphkit fix --pass to_float16 --feed FILE`",
    " reduce() goes on from this one": " `graphkit reduce` goes on from this one, with its inputs as --feed",
    "convert it with astype() if": "save it in that dtype if",
    ", or pass retype=True to change the weight's type": "",
    "`weights=`": "--weights",
    " weights=": " --weights",
    "diagnose(runtime=True) or ": "",
    "gk.passes()": "`graphkit passes`",
    "gk.survey": "`graphkit survey`",
    " run(partial=True)": " `graphkit run`",
    "blame() runs": "blaming runs",
    " diagnose()": " `graphkit check`",
    " fix()": " `graphkit fix`",
}
_CALLS = {
    r" diagnose\(runtime='([^']*)'\)": r" `graphkit check --runtime \1`",
    r"; fails='([^']*)' reduces": r"; --runtime \1 alone reduces",
    r"\. apply\('(\w+)'\)": r". `graphkit fix --pass \1`",
    r" model\.with_weights\(.*?\)": " --weights",
    r", as in model\.draw\(color_by=.*\)": ", which only Python can give",
    r"\bmax_runs= ?": "--max-runs ",
    r" tolerance=(?=\d)": " --tolerance ",
    r"^(opset|graph)= ?": r"--\1 ",
    r"^init_net=": "--init-net",
}
_RUN_FLAGS = {"sizes": "--size", "float16_ports": "--float16-ports", "inputs": "--feed"}
# Followed by a brace, or by the words "to pass", inputs= is the argument of `gk.load` that gives types.
_TYPES = re.compile(r" inputs=(\{| to pass)")
_RUN_ARGUMENT = re.compile(
    r"(?<![^ (])(inputs|sizes|seed|timeout|rtol|atol|keep|tolerance|float16_ports|expected|runtime|skip)=(?![^ .,;)])"
)


def plain(text: object) -> str:
    spelled = str(text)
    if spelled.isprintable():
        return spelled
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in spelled)


def terminal_width() -> int | None:
    """None in a pipe or a file, where a line may be as long as it is."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def wrapped(text: str, width: int | None, indent: int = 0) -> list[str]:
    """Names stay whole, so that they can be copied."""
    if width is None:
        return [" " * indent + text]
    margins = " " * indent, " " * (indent + 2)
    return textwrap.TextWrapper(width, *margins, break_long_words=False, break_on_hyphens=False).wrap(text)


def say(text: str, *, label: str = "", tone: str = "", indent: int = 0) -> None:
    said = "\n".join(wrapped((f"{label}: " if label else "") + plain(text), terminal_width(), indent))
    if label and sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        said = said.replace(label, f"\x1b[{_COLOURS[tone or label]}m{label}\x1b[0m", 1)
    print(said)


def with_flags(message: str) -> str:
    """The library's advice names its own arguments."""
    for call, command in _COMMANDS.items():
        message = message.replace(call, command)
    for call, command in _CALLS.items():
        message = re.sub(call, command, message)
    flag = next((flag for argument, flag in _ADVICE.items() if f" {argument}" in message), None)
    if flag := "--input NAME=TYPE" if _TYPES.search(message) else flag:
        return f"{message} (on the command line: {flag})"
    return _RUN_ARGUMENT.sub(lambda match: _RUN_FLAGS.get(match[1], f"--{match[1]}"), message)


def complain(problem: object) -> None:
    sys.stdout.flush()
    print("graphkit: " + "\n  ".join(map(plain, with_flags(str(problem)).split("\n"))), file=sys.stderr)


def show_findings(findings: "Iterable[Finding]") -> None:
    for finding in findings:
        advice = f"; fix: {finding.fix}" if finding.fix else ""
        say(f"{with_flags(finding.message)} [{finding.code}{advice}]", label=finding.severity, indent=2)
