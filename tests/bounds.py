"""The lowest releases that pyproject.toml admits.

`python -m tests.bounds` prints them as constraints; with `--check` it fails unless just those are installed.
"""

import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path

PROJECT = tomllib.loads((Path(__file__).resolve().parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def lowest(extras=("lab", "openvino")):
    lines = PROJECT["dependencies"] + [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
    return dict(re.match(r"([\w-]+)>=([\d.]+)", line).groups() for line in lines)


def pins(extras=("lab", "openvino")):
    return [f"{name}=={version}" for name, version in lowest(extras).items()]


def _plain(version):
    return re.sub(r"(\.0)+$", "", version)


if __name__ == "__main__":
    if sys.argv[1:2] != ["--check"]:
        print(*pins(), sep="\n")
    else:
        installed = {name: (metadata.version(name), bound) for name, bound in lowest(sys.argv[2:]).items()}
        if wrong := {name: have for name, (have, bound) in installed.items() if _plain(have) != _plain(bound)}:
            sys.exit(f"these are not at their lowest bounds: {wrong}")
