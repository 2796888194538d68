"""Which models their vendors have retired, by pydantic-ai's table.

The table is read as text, since importing any of that library would add seconds to preflight.
"""

from __future__ import annotations

import ast
import datetime
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from sol_kernel.workers.endpoints import provider_of

_Constant = TypeVar("_Constant", int, str)

_TABLE_OF_PROVIDER = {
    "openai": "OPENAI_MODEL_DEPRECATIONS",
    "anthropic": "ANTHROPIC_MODEL_DEPRECATIONS",
    "google": "GEMINI_API_MODEL_DEPRECATIONS",
}


@dataclass(frozen=True, kw_only=True)
class Retirement:
    date: datetime.date
    replacement: str | None


def retirement_notice(selector: str) -> str | None:
    """Returns a sentence on the model's retirement, or None if it is not known to be retired."""
    provider = provider_of(selector)
    if provider not in _TABLE_OF_PROVIDER:
        return None
    retirement = retirements(provider).get(selector.partition("/")[2].casefold())
    if not retirement or retirement.date > datetime.date.today():
        return None
    advice = f"; its vendor recommends {provider}/{retirement.replacement}" if retirement.replacement else ""
    return f"{selector} was retired on {retirement.date}{advice}"


@cache
def retirements(provider: str) -> dict[str, Retirement]:
    """Returns the dated ones, past and to come, by model. It is empty if the library has moved its table."""
    found: dict[str, Retirement] = {}
    for names, deprecation in _rows(_TABLE_OF_PROVIDER[provider]):
        fields = {keyword.arg: keyword.value for keyword in deprecation.keywords}
        date = fields.get("retirement_date")
        numbers = _constants(date, int)
        replacements = _constants(fields.get("replacement"), str)
        if numbers:
            retirement = Retirement(date=datetime.date(*numbers), replacement=next(iter(replacements), None))
            found |= dict.fromkeys(_constants(names, str), retirement)
    return found


def _constants(node: ast.AST | None, kind: type[_Constant]) -> list[_Constant]:
    nodes = ast.walk(node) if node else ()
    return [each.value for each in nodes if isinstance(each, ast.Constant) and isinstance(each.value, kind)]


def _rows(table: str) -> Iterator[tuple[ast.AST | None, ast.Call]]:
    """Yields the names and the `ModelDeprecation(...)` of each row, whether it is written as a pair or in a dict."""
    for statement in _statements():
        match statement:
            case ast.AnnAssign(target=ast.Name(id=name)) if name == table:
                for node in ast.walk(statement):
                    match node:
                        case ast.Tuple(elts=[names, ast.Call() as deprecation]):
                            yield names, deprecation
                        case ast.Dict(keys=keys, values=values):
                            rows = zip(keys, values, strict=True)
                            yield from ((key, value) for key, value in rows if isinstance(value, ast.Call))


@cache
def _statements() -> list[ast.stmt]:
    library = find_spec("pydantic_ai")
    if not library or not library.origin:
        return []
    file = Path(library.origin).parent / "providers" / "_model_deprecations.py"
    return ast.parse(file.read_bytes()).body if file.is_file() else []
