"""The spellings of a module, and how one becomes another.

| spelling | like | where |
|---|---|---|
| path | `net/layer1/layer1.0/conv1` | the legacy exporter's names, and the DataFrames that add up by scope |
| scope | `net/layer1.0/conv1` | the diagram, search and the workbench |
| name | `net.layer1.0.conv1` | PyTorch's `named_modules()`; sources, findings and the inspector |
"""

import re
from collections.abc import Collection, Iterable
from itertools import pairwise, takewhile

_CLASS_AND_NAME = re.compile(r"(\w+)\[([^\]]*)\]")  # Conv2d[conv1], in traces from before PyTorch 1.4.
_ROOT = re.compile(r"^(L\['self'\]|L__self__|__module)(\.|$)")
_GETATTR = re.compile(r"""getattr\(([^()]*), (?:'([^']*)'|"([^"]*)")\)""")
_SUBSCRIPT = re.compile(r"\[['\"]?([^\[\]'\"]*)['\"]?\]")
_WHOLE_SLICE = re.compile(r"\.slice\((None|0), \w+, (None|1)\)")  # It numbers its members as the list does.
_SLICE = re.compile(r"\.slice\([^()]*\)")
_MEMBER_OF_SLICE = re.compile(r"\.slice\((\d{1,9}), [\w-]+, (?:None|1)\)\.(\d{1,9})")
_DEEPEST = 32
_WRAPPERS = frozenset({"_modules", "_orig_mod", "_export_root", "_checkpoint_wrapped_module"})


def plain_name(stated: str) -> str:
    """A module's name without the marks of the compiler: `L['self'].layers[0]@1` is `layers.0`."""
    name, count = stated, 1
    while count:
        name, count = _GETATTR.subn(r"\1.\2\3", name)
    name = _WHOLE_SLICE.sub("", _SUBSCRIPT.sub(r".\1", _ROOT.sub("", name)))
    return ".".join(part for part in re.sub(r"@\d+", "", name).split(".") if part and part not in _WRAPPERS)


def without_called_slices(names: Collection[str]) -> list[str]:
    """The names in a stack of calls. A slice that is called is of a Sequential, and its members keep their names."""

    def plain(found: re.Match[str]) -> str:
        return "" if found.string[: found.end()] in names else found[0]

    return [_SLICE.sub(plain, name) for name in names]


def renumbered_slices(paths: Iterable[str]) -> dict[str, str]:
    """The true paths of those that lie in a slice of a ModuleList, such as `layers[2:]`, which counts from 0 again.

    A slice of a Sequential does not, so only a member whose number is below the slice's start tells which it is.
    """
    names = {path: module_name(path) for path in paths if "slice(" in path}
    members = (found for name in names.values() for found in _MEMBER_OF_SLICE.finditer(name))
    lists = {found.string[: found.start(2)] for found in members if int(found[2]) < int(found[1])}

    def renumbered(found: re.Match[str]) -> str:
        return f".{int(found[1]) + int(found[2])}" if found.string[: found.start(2)] in lists else found[0]

    def true_name(path: str) -> str:
        return _MEMBER_OF_SLICE.sub(renumbered, module_name(path))

    def true_path(path: str) -> str:
        levels = pairwise(enclosing_paths(path))
        called = [outer for outer, inner in levels if _is_member(inner.rpartition("/")[2], outer.rpartition("/")[2])]
        return path_of(true_name(path), set(map(true_name, called)))

    return {path: true_path(path) for path, name in names.items() if true_name(path) != name}


def path_of(name: str, called: Collection[str] = ()) -> str:
    """An index shares a level with its list. A list that is itself `called`, as a Sequential is, gets one too."""
    levels: list[str] = []
    prefix = ""
    for part in name.split(".") if name else ():
        if not (levels and part.isdecimal()):
            levels.append(part)
        elif prefix in called:
            levels.append(f"{levels[-1]}.{part}")
        else:
            levels[-1] += f".{part}"
        prefix = f"{prefix}.{part}" if prefix else part
    return "/".join(levels)


def scope_name(path: str) -> str:
    """The path without the levels that the next one repeats."""
    levels = path.split("/")
    inner = [*levels[1:], ""]
    return "/".join(level for level, below in zip(levels, inner, strict=True) if not _is_member(below, level))


def module_name(path: str) -> str:
    """What `Module.get_submodule` takes, as far as the path tells."""
    if "[" in path and (named := _CLASS_AND_NAME.findall(path)):
        return ".".join(name for _, name in named)
    return scope_name(path).replace("/", ".")


def _is_member(level: str, container: str) -> bool:
    return level.startswith(f"{container}.") and level[len(container) + 1 :].replace(".", "").isdecimal()


def class_in_level(level: str) -> str:
    return match[1] if (match := _CLASS_AND_NAME.fullmatch(level)) else ""


def short_class(name: str) -> str:
    """Without its package."""
    return name.rpartition(".")[2]


def enclosing_paths(path: str) -> list[str]:
    """From "", the whole model, down to the path itself."""
    levels = path.split("/", _DEEPEST) if path else []
    return ["/".join(levels[:depth]) for depth in range(len(levels) + 1)]


def common_path(paths: Iterable[str]) -> str:
    """The innermost module that holds them all."""
    levels = zip(*(path.split("/") for path in set(paths)), strict=False)
    return "/".join(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels))


def paths_named(typed: str, paths: Iterable[str]) -> list[str]:
    """The modules, among `paths` and those around them, that a user means: by any spelling, else by its end.

    `model.layers[0].mlp`, `/model/layers.0/mlp` and `layers.0.mlp` all name `model/layers.0/mlp`, and `mlp` names each
    layer's. A list that is never called, `model.layers`, names its members.
    """
    known = dict.fromkeys(outer for path in dict.fromkeys(paths) for outer in enclosing_paths(path) if outer)
    if (literal := typed.strip("/")) in known:
        return [literal]
    wanted = plain_name(scope_name(literal).replace("/", "."))
    names = {path: f".{module_name(path)}" for path in known}
    lists = {path: re.sub(r"\.\d+$", "", name) for path, name in names.items()}
    in_full = {path: f".{path.replace('/', '.')}" for path in known}
    # People write the model's variable before its modules, as their code does.
    for ending in (wanted, re.sub(r"^(self|model|module|net)\.", "", wanted)) if wanted else ():
        for spelled in (names, lists, in_full):
            found = [path for path, name in spelled.items() if name == f".{ending}"]
            if found := found or [path for path, name in spelled.items() if name.endswith(f".{ending}")]:
                return found
    # An old trace's `Linear[fc]` is a level, and no subscript.
    return [path for path, name in in_full.items() if name == f".{literal.replace('/', '.')}"]
