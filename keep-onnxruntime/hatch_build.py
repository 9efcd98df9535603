"""Takes the metadata from ../pyproject.toml, without onnxruntime."""

import re
import tomllib
from pathlib import Path

from hatchling.metadata.plugin.interface import MetadataHookInterface


class KeepOnnxruntime(MetadataHookInterface):
    def update(self, metadata: dict) -> None:
        project = tomllib.loads((Path(self.root).parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        metadata.update({field: project[field] for field in metadata["dynamic"]})
        (runtime,) = (line for line in project["dependencies"] if re.match(r"onnxruntime(?![\w-])", line))
        metadata["dependencies"].remove(runtime)
