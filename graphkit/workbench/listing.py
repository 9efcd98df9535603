"""The code of a session: its steps, and then the runs of the model that they lead to."""

from collections.abc import Mapping, Sequence

from graphkit.workbench.history import HistoryStep
from graphkit.workbench.replay import comment, commented_out, optional, retargeted, script, statement
from graphkit.workbench.results import Runs


def code_of(steps: Sequence[HistoryStep], before: Sequence[HistoryStep], runs: Runs, sizes: Mapping[str, int]) -> str:
    """`before` are the steps to the model that a verification compared with: the first of `steps`, or others."""
    lines, start = _replay(steps, "model")
    comparing = [run.statement for run in runs.values() if run.uses_baseline]
    if runs.verification is not None:
        if len(before) > len(steps) or before[-1] is not steps[len(before) - 1]:
            comparing[:0] = _replay(before, "before")[0]
        elif len(before) > start:
            lines.insert(len(before), "before = model")
        else:
            comparing.insert(0, comment("Set `before` to the model that was compared: no file holds it any more."))
    lines += [run.statement for run in runs.values() if not run.uses_baseline] + optional(comparing)
    if sizes:
        lines.append(statement("model.costs", (), {"sizes": dict(sizes)}, "costs"))
    return script(lines)


def source_warning(steps: Sequence[HistoryStep]) -> str:
    """Why the code cannot start from where the steps did, or ""."""
    changes = [f"{source.name} {change}" for source in steps[0].sources if (change := source.change)]
    return f"{', and '.join(changes)}." if changes else ""


def _replay(steps: Sequence[HistoryStep], target: str) -> tuple[list[str], int]:
    """An entry for each step, and the number of the step whose model the code opens.

    That is the first, unless its files have changed and a later model was saved.
    """
    lines = [retargeted(step.statement, step.target, target) for step in steps]
    if not (warning := source_warning(steps)):
        return lines, 0
    for start, step in enumerate(steps):
        if saved := next((files for files in step.saved if not any(file.change for file in files)), None):
            lines[: start + 1] = map(commented_out, lines[: start + 1])
            lines[0] = f"{comment(f'{warning} These steps are saved in it already:')}\n{lines[0]}"
            lines[start] += "\n" + statement("gk.load", [saved[0].name], target=target)
            return lines, start
    if target != "model":  # The script is to give its model even so.
        return [comment(f"Set `{target}` to the model that was compared: {warning}"), *map(commented_out, lines)], 0
    advice = comment("These steps need the original. Put it back, then remove the next line.")
    return [f"{advice}\n{statement('raise gk.GraphkitError', [warning], target='')}\n{lines[0]}", *lines[1:]], 0
