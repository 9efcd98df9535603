"""The Python call stacks that exporters record, and the frame in one that the model's author wrote.

A stack is only text: the files that it names are never opened.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

_FRAME_LINES = (
    re.compile(r'File "(?P<file>[^"]+)", line (?P<line>\d{1,9})(?:, in (?P<function>.+))?$'),  # A traceback.
    re.compile(r"File: (?P<file>.+?):(?P<line>\d{1,9})(?: in (?P<function>[^,]+))?(?:, code: ?(?P<code>.*))?$"),  # fx.
    re.compile(r"(?P<file>.+?(?:\.py|>)):(?P<line>\d{1,9}):(?P<column>\d{1,9})$"),  # TorchScript's comment.
)
_TRACER_LINE = re.compile(r"(?P<file>.+(?:\.py|>))\((?P<line>\d{1,9})\): (?P<function>\S+)$")  # Innermost first.
_SCRIPT_MARK = "<--- HERE"
_LABEL = re.compile(r"^(source|[\w.]+\.stack(_trace)?): ")  # Before a detail that was saved in a doc string.
_LONGEST_LINE, _LONGEST_STACK = 1000, 100_000

_INSTALLED = re.compile(r"(^|/)((site|dist)-packages|lib/python\d[\d.]*t?)/")
# A folder of the user's may be called torch too, so the package is told by where it lies or by what it holds.
_TORCH = re.compile(
    r"(site|dist)-packages/(torch|functorch)/"
    r"|(^|/)torch/(_\w+(/|\.py$)|(functional|overrides|library)\.py$"
    r"|(nn|fx|autograd|amp|ao|distributions|distributed|sparse|linalg|fft|special)/"
    r"|(onnx|export|jit|cuda)/(_|utils\.py$|symbolic_)"
    r"|utils/(_\w+|checkpoint)\.py$)"
)
# Where folders were stripped and no class is stated, a layer's file is told from a user's of that name by its words.
_LAYER_WORDS = r"\binput\d?\b|\bF\.\w+\($"
_LAYER_FILES = {
    f"{name}.py": re.compile(words)
    for names, words in {
        "channelshuffle conv dropout flatten fold instancenorm linear loss padding pixelshuffle": _LAYER_WORDS,
        "container pooling sparse upsampling": _LAYER_WORDS,
        "activation": rf"{_LAYER_WORDS}|attn_output = attn_output\.|^query(, | = )key\b|F\._canonical_mask",
        "batchnorm": rf"{_LAYER_WORDS}|num_batches_tracked",
        "distance": r"\(x1, x2, self\.",
        "normalization": rf"{_LAYER_WORDS}|F\.rms_norm\(x, self\.normalized_shape",
        "rnn": rf"{_LAYER_WORDS}|\b_VF\.|\bhx\b|^(\w_)?zeros = torch\.zeros\($|= (hidden|ret)\.squeeze\(",
        "transformer": rf"{_LAYER_WORDS}|\._(sa|ff|mha)_block\(|^x( = self\.norm\d\()?$|is_causal_mask\(",
    }.items()
    for name in names.split()
}
_GENERATED = ("<eval_with_key>", "<frozen ")
_TORCHS_OWN_PASS = "insert_deferred_runtime_asserts"  # The only frame of the checks on sizes that it adds.
_FORWARDS_ARGUMENTS = re.compile(r"\((\w+, )?\*args, \*\*kwargs\)")


@dataclass(frozen=True, slots=True)
class Frame:
    """One call in a stack. `function` and `code` are "" where the exporter did not record them."""

    file: str
    line: int
    function: str = ""
    code: str = ""
    column: int | None = field(default=None, compare=False)

    @property
    def file_name(self) -> str:
        return _slashed(self.file).rpartition("/")[2]

    @property
    def place(self) -> str:
        """Like "model.py:88"."""
        return f"{self.file_name}:{self.line}"


@lru_cache(1024)  # A model's layers repeat the same few stacks.
def read_stack(text: str) -> tuple[Frame, ...]:
    """The frames in any of the forms that PyTorch writes, outermost first. Other lines are passed over."""
    frames: list[Frame] = []
    traced: list[Frame] = []
    lines = [_LABEL.sub("", line[:_LONGEST_LINE]) for line in text[-_LONGEST_STACK:].splitlines()]
    for position, line in enumerate(lines):
        if match := next(filter(None, (form.match(line.strip()) for form in _FRAME_LINES)), None):
            stated = match.groupdict("")
            code = stated["code"] if "code" in stated else _code_below(lines, position)
            column = int(stated["column"]) if "column" in stated else None
            frames.append(Frame(match["file"], int(match["line"]), stated.get("function", ""), code.strip(), column))
        elif match := _TRACER_LINE.match(line):
            traced.append(Frame(match["file"], int(match["line"]), match["function"]))
    return tuple(frames or reversed(traced))


def _code_below(lines: Sequence[str], position: int) -> str:
    """A traceback indents the line of code. A scripted function's excerpt has several, and marks one from below."""
    end = position + 1
    while end < len(lines) and not lines[end].lstrip().startswith('File "') and end - position < 12:
        if lines[end].endswith(_SCRIPT_MARK):
            return lines[end - 1]
        end += 1
    return lines[position + 1] if end > position + 1 and lines[position + 1].startswith(" ") else ""


def write_stack(frames: Iterable[Frame]) -> str:
    """As a traceback, which `read_stack` reads back."""
    lines = []
    for frame in frames:
        lines.append(f'File "{frame.file}", line {frame.line}' + (frame.function and f", in {frame.function}"))
        lines += [f"    {frame.code}"] if frame.code else []
    return "\n".join(lines)


def authors_frame(stack: Sequence[Frame], classes: Iterable[str] = ()) -> Frame | None:
    """The innermost frame of the model's own code; None if all are torch's. `classes` are the enclosing modules'.

    A library that defines modules, such as transformers, is the model's code. Its decorators are not, nor is a library
    of helpers, such as einops: they count only when there is nothing else.
    """
    bare = _torch_file_names(classes)
    own = [frame for frame in stack if frame.file not in bare and not _is_torchs(frame)]
    defining = {frame.file for frame in own if frame.function == "forward"}
    telling = [
        frame
        for frame in own
        if (frame.file in defining or not _INSTALLED.search(_slashed(frame.file).lower()))
        and not _FORWARDS_ARGUMENTS.search(frame.code)
    ]
    return next(reversed(telling or own), None)


def _is_torchs(frame: Frame) -> bool:
    is_generated = frame.file_name.startswith(_GENERATED) or frame.function == _TORCHS_OWN_PASS
    is_layer = frame.file in _LAYER_FILES and _LAYER_FILES[frame.file].search(frame.code)
    return is_generated or bool(is_layer or _TORCH.search(_slashed(frame.file)))


def _torch_file_names(classes: Iterable[str]) -> set[str]:
    """Where folders were stripped from a stack, torch.nn.modules.conv.Conv2d still tells whose conv.py it is."""
    files: dict[bool, set[str]] = {True: set(), False: set()}
    for name in classes:
        files[name.startswith("torch.")].add(name.rpartition(".")[0].rpartition(".")[2] + ".py")
    return files[True] - files[False]


def _slashed(file: str) -> str:
    return file.replace("\\", "/")
