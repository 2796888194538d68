"""Turns live functions, classes and values into a module and a folder of pickles, for a sandbox to load."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import BuiltinFunctionType, MethodType

from sol_kernel.base import disk
from sol_kernel.base.masking import Masker
from sol_kernel.base.refusal import bad_input
from sol_kernel.live.gather import files
from sol_kernel.live.gather.constants import Constants, parts_of
from sol_kernel.live.gather.definitions import definition_of
from sol_kernel.live.gather.documents import Document, Library
from sol_kernel.live.gather.gathering import Gathering
from sol_kernel.live.gather.homes import Homes, core_of, no_source
from sol_kernel.live.gather.own_modules import imported_by, own_modules
from sol_kernel.live.gather.pickling import Shelf
from sol_kernel.live.gather.pieces import Kind, Piece
from sol_kernel.live.guest.loading import VARIABLES_FILE, Variable

MOST_BYTES = 1_000_000_000


@dataclass(frozen=True, kw_only=True)
class Handover:
    source: str  # a module: imports, constants, helpers, then the wanted definitions. It holds no data
    name: str  # what the first wanted object is called in `source`
    variables: dict[str, object]  # the data that the code reads by name. It is pickled, and injected
    modules: dict[str, bytes]  # the user's own modules that it imports, by their path below their import root
    private_files: dict[str, Path]  # for the sandboxed runs, and no worker; by path from the working folder or root
    origin: Path | None  # the file that defines the first wanted object; None for a cell
    size: int  # the bytes written, and those of the private files


def hand_over(
    wanted: Mapping[str, object],
    values: Mapping[str, object],
    folder: Path,
    *,
    checkout: Path,
    also_source: str = "",
    also_data: Iterable[object] = (),
    also_files: Iterable[str] = (),
) -> Handover:
    """Gather the code behind `wanted`, and pickle each value to `KEY.pickle` in the folder.

    The first wanted object is copied into the source wherever it was defined, with what it uses of its module.
    With `also_source`, which is code that will run after the source, `wanted` is only what that code reads: then the
    functions of modules stay imports, and builtins are welcome. `also_data` is never written out as a constant,
    and `also_files` go along as if the code named them.

    Raises a Refusal if code has no source, a value cannot be pickled, or all is too large. No pickle is then left.
    """
    masker = Masker()
    library = Library()
    constants = Constants([*values.values(), *also_data], masker)
    first_name, first = next(iter(wanted.items()), ("", None))
    subject = None if also_source else first
    _require_rewritable(first_name, subject)
    homes = Homes(library, constants, subject)
    gathering = Gathering(homes, library, constants, masker)
    gathering.want(wanted, homes.scope_of(subject))
    if callable(subject) and not gathering.defined_name(subject):
        raise no_source(first_name)
    origin = _origin(first_name, first, homes, library)

    disk.make_folder(folder)
    shelf = Shelf(folder, MOST_BYTES, gathering.path_of)
    try:
        for key, value in values.items():
            shelf.put(key, value, f"the input {key!r}")
        _put_variables(gathering, shelf, folder)
        source = gathering.source()
        trees = [Document(source).tree, Document(also_source).tree]
        imported = [name for tree in trees for name in imported_by(tree)]
        own = own_modules([*imported, *filter(None, shelf.module_names)], library)
        modules, private_files = files.split_modules(own, masker)
        data = parts_of([*values.values(), *gathering.variables.values()])
        strings = [*also_files, *shelf.paths, *(part for part, _ in data if isinstance(part, str))]
        for tree in [*trees, *(module.tree for module in own if module.tree)]:
            strings += files.strings_in(tree)
        private_files |= files.data_files(strings, checkout, origin, masker)
        for name, path in private_files.items():
            shelf.count(path.stat().st_size, f"the file {name!r}")
    except BaseException:
        for path in shelf.files:
            path.unlink(missing_ok=True)
        raise
    return Handover(
        source=source,
        name=gathering.defined_name(subject) or first_name,
        variables=gathering.variables,
        modules=modules,
        private_files=private_files,
        origin=origin,
        size=shelf.size,
    )


def source_of(value: object, name: str) -> str | None:
    """Return a function or class as it was typed, without what it uses. None if it has no source."""
    definition = definition_of(value.__func__ if isinstance(value, MethodType) else value, name, Library())
    return definition.text if definition else None


def _require_rewritable(name: str, subject: object) -> None:
    if isinstance(subject, MethodType):
        raise bad_input(f"{name} is a bound method.", "Give its class, or a function that calls it.")
    is_builtin_class = isinstance(subject, type) and subject.__module__ == "builtins"
    if is_builtin_class or isinstance(subject, BuiltinFunctionType) or type(subject).__name__ == "ufunc":
        raise bad_input(f"{name} is built in, so it has no Python source.", "Give a function or class of your own.")
    if callable(subject) and not core_of(subject):
        problem = f"{name} is an instance of {type(subject).__name__}, and has no source of its own."
        raise bad_input(problem, "Give its class, or a function that calls it.")


def _put_variables(gathering: Gathering, shelf: Shelf, folder: Path) -> None:
    """A pickle may bring in a class whose methods read more variables, so this goes on until there is none left."""
    listing: dict[int, Variable] = {}  # by the object, so that two names of one list still share it
    done: set[str] = set()
    while pending := [name for name in gathering.variables if name not in done]:
        done.update(pending)
        for name in pending:
            value = gathering.variables[name]
            if id(value) not in listing:
                key = f"variable.{len(listing)}"
                needs = shelf.put(key, value, f"the variable {name!r}, which the code reads,")
                listing[id(value)] = Variable(key=key, names=[], needs=needs)
            listing[id(value)]["names"].append(name)
            gathering.pieces[name] = Piece.after(listing[id(value)]["needs"], Kind.VARIABLE)
    (folder / VARIABLES_FILE).write_text(json.dumps(list(listing.values())))


def _origin(name: str, value: object, homes: Homes, library: Library) -> Path | None:
    core = core_of(value)
    if not core:
        return None
    if homes.hold(value) and (definition := definition_of(value, name, library)) and definition.scope.document:
        return definition.scope.document.path
    documents = homes.scope_of(value).documents()
    return documents[0].path if documents else None
