"""The library's messages in the workbench's words.

The library speaks to a programmer, of arguments and methods. The workbench passes each sentence through `reworded`,
which names its own controls in their place. tests/workbench/test_wording.py holds every text in the package to this.
"""

import re
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from graphkit.draw import printable
from graphkit.model import Model, findings_of
from graphkit.rewrite import Finding
from graphkit.verification import Verification

MAX_MESSAGE_LENGTH = 2000

_IN_RUN = "in the Run panel"
# Whole phrases, since a model's own names and attributes may look like arguments. They apply in this order.
_PHRASES = {
    # Opening
    r"each is now an input, which `weights=` can bind": "each is now an input",
    r"; bind trained ones with weights=": "; open the net with an init net that holds trained ones",
    r"Pass opset= to choose another": "Only opening it from Python can choose another",
    r"this is graph=\w+; .*": "the menu above the diagram chooses among them",
    r"pass it as init_net=, or bind them with weights=": "open the net together with it",
    r"(; |^)bind them with (weights=|model\.with_weights\(.*?\))": "",
    r"and pass this one as init_net=": "with this one as its init net",
    r"goes in init_net=": "is the init net",
    r"init_net= is not an init net": "the file given as the init net is not one",
    r"init_net= (goes with|must be)": r"an init net \1",
    r"name a file in it, or use gk\.survey": "name a file in it",
    r"open it with torch\.jit\.load and pass the module to gk\.load, or paste": "open it in PyTorch, and paste",
    r" \(torch\.export\.load does, and gk\.load takes its result\)": "",
    r"; load it again": "; open it again",
    # Types and conversion
    r"a dtype and shape, as in inputs=\{.*?: '(.*?)'\}": r"a dtype and shape under Inputs, as in \1",
    r"give it with inputs=\{.*?: '(.*?)'\}": r"give it under Inputs, as in \1",
    r"give it a type with inputs=": "give it a type under Inputs",
    r"lower\(\) this (.+?) graph first": r"click Convert to ONNX for this \1 graph first",
    r"expose\(\) a value": "select a node and Expose its value",
    # Repairs
    r"see diagnose\(\) and fix\(\)": "see Findings",
    r"see diagnose\(\)": "see Findings",
    r"diagnose\(runtime=True\) or `check --runtime`": "Try in onnxruntime",
    r"(?<![\w.'])fix\(\)": "Fix all",
    r"\bapply\(['\"]?(\w+)['\"]?\) makes": r"\1, under Passes, makes",
    r"; gk\.passes\(\) lists them": "; Passes lists them",
    r"\bkeep= takes": "the option keep takes",
    r"\btolerance= (takes|keeps)": r"tolerance \1",
    r"which tolerance=(\S+) would": r"which a tolerance of \1, under Passes, would",
    r'apply\("to_float16", inputs=\.\.\.\)': f"Convert, under Float16 {_IN_RUN},",
    # Running and verifying
    r" run\(partial=True\) shows the values before it\.": " Run shows the values before it.",
    r" run\(partial=True\) shows the values of single nodes\.": "",
    r"see diagnose\(runtime=.*?\)": "see Findings",
    r"; give inputs= and expected= from the original framework": "; only the original framework's outputs could",
    r"\b(?:give|pass) inputs= that do": f"give inputs that do {_IN_RUN}",
    r"\b(?:give|pass) inputs=(?![\w{\[])": f"give an .npz file {_IN_RUN}",
    r"and inputs= holds": "and the Run panel has",
    r"\bsizes= makes": "the Run panel makes",
    r"\b(?:give|pass|try|with) sizes=\{(.*?)\}": rf"set \1 {_IN_RUN}",
    r"\bseed=(?= takes|,)": "the seed",
    r"; pass atol=": "",
}
_RULES = [(re.compile(phrase), words) for phrase, words in _PHRASES.items()]
_MAY_NEED_IT = re.compile(r"=|\w\(|gk\.|load it again|graphkit-|\n")


def reworded(text: str) -> str:
    """Also without the folders that uploads and runs lie in, which mean nothing to the user."""
    if not _MAY_NEED_IT.search(text):
        return text
    for phrase, words in _RULES:
        text = phrase.sub(words, text)
    return _temporary_folders(tempfile.gettempdir()).sub("", text)


@lru_cache(maxsize=1)
def _temporary_folders(root: str) -> re.Pattern[str]:
    return re.compile(rf"(?:/private)?{re.escape(root)}[/\\]graphkit-\w{{8}}[/\\]")


def said(text: str, limit: int = MAX_MESSAGE_LENGTH) -> str:
    """A message, reworded and fit to send as one paragraph."""
    text = _on_one_line(reworded(text[: 4 * limit]))
    return printable(text if len(text) <= limit else f"{text[:limit]}…")


def _on_one_line(text: str) -> str:
    return " ".join(line.strip() for line in text.split("\n")) if "\n" in text else text


def reworded_verdict(result: Verification, pair: str) -> Verification:
    """For a record. `pair` says which two models it is about."""
    finding, warning, *caveats = (
        _on_one_line(reworded(text)) for text in (result.finding, result.warning, *result.caveats)
    )
    return replace(result, finding=finding, warning=warning, caveats=tuple(filter(None, (*caveats, pair))))


def reworded_findings(source: Model | Iterable[Finding]) -> list[Finding]:
    def reword(found: Finding) -> Finding:
        message = _on_one_line(reworded(found.message))
        return found if message == found.message else replace(found, message=message)

    return list(map(reword, findings_of(source) if isinstance(source, Model) else source))
