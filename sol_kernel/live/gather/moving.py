"""Adds gathered code to a file of the project."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable, Sequence

from sol_kernel.base import python_syntax
from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.live.gather.documents import Block, Document, start_of
from sol_kernel.live.gather.handover import Handover
from sol_kernel.live.gather.imports import MISSING, Import, imports_in, written
from sol_kernel.live.gather.uses import bound_by, edited, uses_in

_BOM = "\ufeff"


def moved(handover: Handover, existing: str | None, *, module_name: str) -> str:
    """Return the text of the module with the code in it. An older definition of the wanted name gives way.

    Raises a Refusal if the code reads variables, the module does not parse, or it has another use for a name.
    """
    if handover.variables:
        names = ", ".join(map(repr, handover.variables))
        problem = f"The code reads {names} from the kernel, and data cannot move into a file."
        raise bad_input(problem, "Pass each as an argument instead.")
    typed = existing or ""
    file = Document(typed.removeprefix(_BOM).replace("\r\n", "\n").replace("\r", "\n"))
    try:
        python_syntax.parse(file.text)
    except python_syntax.UNPARSABLE as error:
        raise bad_input(f"The module {module_name} does not parse ({error}).", "Fix it, or name another.") from None
    code = Document(_without_itself(handover.source, module_name))
    # Each line keeps its own ending, so that a file with mixed ones changes only where it must.
    lines = [line.decode(errors="surrogatepass") for line in _lines_of(typed.removeprefix(_BOM))]
    newline = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    if lines and not lines[-1].endswith(("\n", "\r")):
        lines[-1] += newline

    imports = _missing_imports(code, file, module_name)
    additions, older = _missing_statements(handover.name, code, file, module_name)
    _add_statements(lines, code, additions, file, older, newline)
    _add_imports(lines, imports, file, newline)
    return (_BOM if typed.startswith(_BOM) else "") + "".join(lines)


def _lines_of(text: str) -> list[bytes]:
    """As bytes, since text would also split at form feeds, which Python's parser does not."""
    return text.encode(errors="surrogatepass").splitlines(keepends=True)


def _is_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _without_itself(source: str, module_name: str) -> str:
    """Return the source with `module.helper` as `helper`, and with no import of the module."""
    code = Document(source)
    imports = list(imports_in(code.tree.body))
    members = {one.name: one.member for one in imports if one.module == module_name and one.member}
    spellings = {one.name for one in imports if one.target == module_name}
    if Import(module=module_name) in imports:
        spellings.add(module_name)
    uses = uses_in(code.tree)
    free = {use.node for use in uses}
    local_names = {node.id for node in code.parents if isinstance(node, ast.Name) and node not in free}
    local_names |= {node.arg for node in code.parents if isinstance(node, ast.arg)}
    changes: dict[ast.expr | ast.stmt, str] = {}
    for use in uses:
        node: ast.expr | None = use.node
        if node and members.get(use.name, use.name) != use.name:
            changes[node] = members[use.name]
        while node and isinstance(parent := code.parents[node], ast.Attribute):
            if ast.unparse(node) in spellings:
                changes[parent] = parent.attr
            node = parent
    if hidden := local_names.intersection(changes.values()):
        raise _clash(min(hidden), module_name)
    return edited(source, changes)


def _clash(name: str, module_name: str) -> Refusal:
    problem = f"The code and the module {module_name} each have their own {name!r}."
    return bad_input(problem, "Rename one of them, or name another file.")


def _missing_imports(code: Document, file: Document, module_name: str) -> list[Import]:
    # The file may be a package's __init__.py, whose relative imports start one level lower.
    packages = (module_name.rpartition(".")[0], module_name)
    present = {one for package in packages for one in imports_in(file.statements, package)}
    at_the_top = {one for package in packages for one in imports_in(file.tree.body, package)}
    bound = bound_by(file.tree.body)
    missing = []
    for one in imports_in(code.tree.body):
        if one in at_the_top or module_name in (one.module, one.target):
            continue
        alike = [other for other in present if other.name == one.name and _bind_the_same(one, other)]
        if one.name in bound and not alike:
            raise _clash(one.name, module_name)
        is_submodule = one.target != one.module and not one.member
        if is_submodule or at_the_top.isdisjoint(alike):
            missing.append(one)
    return missing


def _bind_the_same(one: Import, other: Import) -> bool:
    return one.target == other.target or (one.value() is not MISSING and one.value() is other.value())


def _missing_statements(
    name: str, code: Document, file: Document, module_name: str
) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """Return the statements to add, and those of the file that they replace."""
    statements = [statement for statement in code.tree.body if not _is_import(statement)]
    wanted = [statement for statement in statements if _defines(statement, name)]
    older = [statement for statement in file.tree.body if _defines(statement, name)]
    if list(map(ast.dump, wanted)) == list(map(ast.dump, older)):
        wanted = []
        older = []
    others = [statement for statement in file.tree.body if statement not in older]
    if any(one.end_lineno == other.lineno or one.lineno == other.end_lineno for one in older for other in others):
        raise _clash(name, module_name)  # replacing its line would delete its neighbour
    present = set(map(ast.dump, file.tree.body))
    additions = [statement for statement in statements if statement in wanted or ast.dump(statement) not in present]
    taken = bound_by(others)
    for statement in additions:
        is_for_types = isinstance(statement, ast.If)
        if not is_for_types and (clashes := bound_by([statement]) & taken):
            raise _clash(min(clashes), module_name)
    return [one for one in additions if not (isinstance(one, ast.If) and bound_by([one]) <= taken)], older


def _defines(statement: ast.stmt, name: str) -> bool:
    match statement:
        case ast.Assign(targets=[ast.Name(target) | ast.Attribute(ast.Name(target))]):
            return target == name
    return isinstance(statement, Block) and statement.name == name


def _add_statements(
    lines: list[str],
    code: Document,
    additions: Sequence[ast.stmt],
    file: Document,
    older: Sequence[ast.stmt],
    newline: str,
) -> None:
    """Each element of `lines` stays at its index, so the file's line numbers still hold afterwards."""
    if not additions:
        return
    text = ""
    for previous, statement in zip([None, *additions], additions, strict=False):
        is_spaced = isinstance(previous, Block | ast.If) or isinstance(statement, Block)
        text += ("\n\n" if previous and is_spaced else "") + code.as_typed(statement) + "\n"
    for statement in older:
        # The comment above the old definition stays, unless the new one brings it along.
        comment = file.lines[file.first_line(statement) - 1].strip()
        start = file.first_line(statement) if comment in text else start_of(statement)
        for number in range(start, _last_line([statement]) + 1):
            lines[number - 1] = ""
    needed = {use.name for statement in additions for use in uses_in(statement) if use.at_once}
    providers = [statement for statement in file.tree.body if statement not in older and bound_by([statement]) & needed]
    if older and _last_line(providers) < older[0].lineno:
        lines[older[0].lineno - 1] = text.replace("\n", newline)
        return
    last = file.tree.body[-1] if file.tree.body else None
    if isinstance(last, ast.If) and ast.unparse(last.test) == "__name__ == '__main__'":
        index = file.first_line(last) - 1
        lines[index] = f"{text}\n\n".replace("\n", newline) + lines[index]
        return
    while lines and not lines[-1].strip():
        lines.pop()
    lines.append((f"\n\n{text}" if lines else text).replace("\n", newline))


def _last_line(statements: Iterable[ast.stmt]) -> int:
    return max((statement.end_lineno or statement.lineno for statement in statements), default=0)


def _add_imports(lines: list[str], imports: Sequence[Import], file: Document, newline: str) -> None:
    """Put each among the file's first imports where it sorts, and those from `__future__` before them."""
    body = file.tree.body
    docstring = body[:1] if ast.get_docstring(file.tree) is not None else []
    leading = list(itertools.takewhile(_is_import, body[len(docstring) :]))
    if not leading:
        if imports:
            index = file.first_line(body[0]) - 1 if body and not docstring else _last_line(docstring)
            if not body:
                index = max(0, len(lines) - 1)  # below any comments, and above the new code
            rest = "".join(lines[index:]).lstrip("\r\n")
            first = Document(rest.replace("\r\n", "\n")).tree.body[:1]
            gap = "\n\n\n" if first and isinstance(first[0], Block) else "\n\n"
            is_crowded = index > 0 and lines[index - 1].strip()
            text = ("\n" if is_crowded else "") + written(imports) + gap
            lines[index:] = [text.replace("\n", newline), rest]
        return
    # By the index of the line that they go before.
    places: dict[int, list[Import]] = {}
    for one in imports:
        earlier = [statement for statement in leading if next(imports_in([statement])).order <= one.order]
        places.setdefault(_last_line(earlier) or file.first_line(leading[0]) - 1, []).append(one)
    for index in sorted(places, reverse=True):
        above = [next(imports_in([statement])) for statement in leading if statement.lineno <= index]
        below = [next(imports_in([statement])) for statement in leading if statement.lineno > index]
        ranks = sorted(one.rank for one in places[index])
        text = written(places[index]) + "\n"
        if above and above[-1].rank != ranks[0]:
            text = f"\n{text}"
        if not above and below[0].rank != ranks[-1]:
            text = f"{text}\n"
        lines.insert(index, text.replace("\n", newline))
