"""`graphkit lab`: JupyterLab on loopback, with a notebook that opens the workbench."""

import importlib.util
import itertools
import json
import os
import re
from argparse import Namespace
from pathlib import Path
from urllib.parse import quote

import graphkit as gk
from graphkit.cli.options import WELL, load_options, source_of
from graphkit.formats.atomic import write_atomically


def lab(arguments: Namespace) -> int:
    if importlib.util.find_spec("jupyterlab") is None:
        raise gk.GraphkitError("JupyterLab is not installed; run `pip install jupyterlab`")
    from jupyterlab.labapp import LabApp

    notebook = prepare_notebook(arguments).resolve()
    root = Path.cwd().resolve() if notebook.is_relative_to(Path.cwd().resolve()) else notebook.parent
    options = [
        "--ip=127.0.0.1",
        f"--ServerApp.root_dir={root}",
        f"--LabApp.default_url=/lab/tree/{quote(notebook.relative_to(root).as_posix())}",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options += ["--allow-root", "--no-browser"]  # Browsers refuse to run as root.
    elif arguments.no_browser:
        options.append("--no-browser")
    if arguments.port is not None:
        options.append(f"--port={arguments.port}")
    LabApp.launch_instance(argv=options)
    return WELL


def prepare_notebook(arguments: Namespace) -> Path:
    """A notebook in the current folder that opens the file. An existing one is reused or left alone, never replaced."""
    import nbformat

    file = arguments.file
    if file is not None and file.lower().endswith(".ipynb"):
        if not Path(file).is_file():
            raise gk.GraphkitError(f"{file}: there is no such file")
        return Path(file)
    code = f"import graphkit as gk\n\nbench = gk.inspect({_call_arguments(arguments)})\nbench"
    stem = "graphkit" if file in (None, "-") else re.sub(r"[^\w.-]", "_", Path(file).stem)
    names = itertools.chain([f"{stem}.ipynb"], (f"{stem}-{number}.ipynb" for number in itertools.count(2)))
    path = next(path for path in map(Path, names) if not path.exists() or _starts_with(path, code))
    if not path.exists():
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)], metadata={"kernelspec": kernel})
        write_atomically(path, nbformat.writes(notebook).encode())
    return path


def _call_arguments(arguments: Namespace) -> str:
    if arguments.file is None:
        return ""
    options = load_options(arguments)
    source = source_of(arguments.file)
    gk.load(source, **options)  # An unusable file is better reported here than in the browser.
    literal = repr(source if isinstance(source, bytes) else str(source))
    return ", ".join([literal, *(f"{name}={value!r}" for name, value in options.items())])


def _starts_with(path: Path, code: str) -> bool:
    try:
        return "".join(json.loads(path.read_bytes())["cells"][0]["source"]) == code
    except (OSError, ValueError, LookupError, TypeError):
        return False
