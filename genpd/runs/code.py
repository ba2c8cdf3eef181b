"""The code behind a result: genpd's own, and the user's modules with all that they import."""

import ast
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

import genpd
from genpd.core.digests import file_digest
from genpd.core.errors import InputError
from genpd.core.files import digest_of
from genpd.core.options import import_class

WEIGHTS_SUFFIXES = (".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".onnx", ".engine", ".npy", ".npz", ".pkl")
SETTINGS_SUFFIXES = (".json", ".yaml", ".yml")
PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
VERSIONED = {"torchmetrics", "diffusers", "transformers"}  # too large to read, and never edited in place


def own_code() -> dict[str, str]:
    """Return a digest of each of genpd's packages, and of each weight file that it ships."""
    digests: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for name, folder in _own_folders().items():
        for path in sorted(folder.rglob("*")):
            place = Path(name, path.relative_to(folder))
            if path.suffix in WEIGHTS_SUFFIXES:
                digests[f"genpd's weights {path.name}"].append((place.as_posix(), file_digest(path)))
            elif path.suffix in (".py", *SETTINGS_SUFFIXES):
                digests[f"genpd's code in {'/'.join(place.parent.parts[:2])}"].append(
                    (place.as_posix(), file_digest(path))
                )
    return {name: digest_of(sorted(set(files))) for name, files in digests.items()}


def _own_folders() -> dict[str, Path]:
    """In a checkout two packages lie outside `genpd/`, behind links that a search does not follow."""
    specs = {name: find_spec(f"genpd.{name}") for name in ("configs", "datamodules")}
    outside = {f"genpd/{name}": Path(spec.origin).parent for name, spec in specs.items() if spec and spec.origin}
    return {"genpd": Path(genpd.__file__).parent, **outside}


def users_code(class_path: str) -> dict[str, str]:
    """Return digests of the modules behind a class from outside genpd, and of the weight files that they name.

    Imports are read from the source, so one inside a function counts. An installed library counts by its version,
    unless the class is part of it.
    """
    named = class_path.replace(":", ".").rpartition(".")[0]
    package = named.partition(".")[0]
    if package == "genpd":
        return {}
    digests: dict[str, str] = {}
    pending, visited = [named], set()
    with suppress(InputError):  # a class inside a function has no import path, and its module is among these
        pending.append(import_class(class_path).__module__)
    while pending:
        name = pending.pop()
        top = name.partition(".")[0]
        if name in visited or top == "genpd":
            continue
        visited.add(name)
        if parent := name.rpartition(".")[0]:
            pending.append(parent)
        if not (spec := _find(name)) or not spec.origin or not (path := Path(spec.origin)).is_file():
            continue
        if PACKAGE_FOLDERS.intersection(path.parts):
            if name == top:
                with suppress(metadata.PackageNotFoundError):
                    digests[f"the library {top}"] = metadata.version(top)
            if top != package or top in VERSIONED:
                continue
        elif top in sys.stdlib_module_names and path.is_relative_to(sysconfig.get_path("stdlib")):
            continue
        digests[f"the module {name}"] = file_digest(path)
        with suppress(OSError, SyntaxError, ValueError):  # a compiled module has no source to read
            nodes = list(ast.walk(ast.parse(path.read_bytes())))
            pending += _imports(nodes, spec.parent or "")
            digests |= {f"the file {file}": file_digest(file) for file in _named_files(nodes, path.parent)}
    return digests


def _find(name: str) -> ModuleSpec | None:
    """Find a module without running its packages, as `find_spec` would."""
    if name == "__main__":
        return ModuleSpec(name, None, origin=getattr(sys.modules[name], "__file__", None))
    parent = name.rpartition(".")[0]
    with suppress(ImportError, ValueError, KeyError):
        if not parent:
            return find_spec(name)
        if (package := _find(parent)) and package.submodule_search_locations:
            return PathFinder.find_spec(name, list(package.submodule_search_locations))
    return None


def _imports(nodes: list[ast.AST], package: str) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def _named_files(nodes: list[ast.AST], folder: Path) -> Iterator[Path]:
    """Yield the weights and settings that a module names in its text, beside it or in the working folder."""
    for node in nodes:
        text = node.value if isinstance(node, ast.Constant) else None
        if isinstance(text, str) and text.endswith((*WEIGHTS_SUFFIXES, ".yaml", ".yml")):
            with suppress(OSError, RuntimeError):
                places = ((start / Path(text).expanduser()).resolve() for start in (folder, Path.cwd()))
                yield from (place for place in places if place.is_file())
