"""The source of acceptance tests: a few asserts, a doctest, or test functions."""

from __future__ import annotations

import ast
import doctest
import re
import textwrap
from collections.abc import Collection, Sequence

from sol_kernel.base import python_syntax
from sol_kernel.base.codes import Word
from sol_kernel.base.refusal import Refusal, bad_input

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_TEST_NAME = "test_acceptance"
_PROMPT = ">>>"
_CODE_BESIDE_A_DOCTEST = re.compile(r"(?m)^[ \t]*(?:assert[ (]|(?:async )?def test)")
_CALLED_BY_A_RUNNER = re.compile(r"(?i)test|_*(?:async)?(?:set_?up|tear_?down)|__")
_DOCTEST_MODULE = """\
import doctest

EXAMPLES = {examples}


def {name}():
    examples = doctest.DocTestParser().get_doctest(EXAMPLES, {{"__name__": __name__}}, "acceptance", None, 0)
    runner = doctest.DebugRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    try:
        runner.run(examples)
    except doctest.DocTestFailure as failure:
        example = failure.example
        raise AssertionError(f"{{example.source}}expected: {{example.want}}got: {{failure.got}}") from None
    except doctest.UnexpectedException as failure:
        raise failure.exc_info[1] from None
"""


class Verdict(Word):
    """How one acceptance test ended."""

    PASSED = "passed"
    ASSERTION = "assertion"  # what it expects did not hold
    ERROR = "error"  # it raised something else, as an import that is not there does
    SKIPPED = "skipped"

    @property
    def failing(self) -> bool:
        return self in (Verdict.ASSERTION, Verdict.ERROR)


def cleaned(source: str) -> str:
    """The source without a BOM, CRLF or a common indent. Raises a Refusal unless it compiles and can fail."""
    text = source.removeprefix("\ufeff").replace("\r\n", "\n")
    text = textwrap.dedent(text).strip("\n").rstrip() + "\n"
    as_test_module(text)
    return text


def as_test_module(source: str) -> str:
    """The source as a module of test functions, which any test runner takes. Raises a Refusal as `cleaned` does."""
    if _is_doctest(source):
        return _from_doctest(source)
    module = _parsed(source)
    _require_that_all_runs(module)
    loose = [statement for statement in module.body if not _is_definition(statement)]
    has_tests = any(map(_is_test, module.body))
    if has_tests and not any(map(_can_fail, loose)):
        return source
    if not has_tests and not any(map(_can_fail, module.body)):
        problem = "The acceptance tests check nothing."
        remedy = "Give their source, not a file's name: an `assert`, a doctest, or a function named `test_...`."
        raise bad_input(problem, remedy)
    return _with_asserts_in_a_function(source, module, has_tests=has_tests)


def _is_doctest(source: str) -> bool:
    """Code may hold a `>>>` in a docstring, so a text is a doctest only if it is no code that can fail by itself."""
    if not any(line.lstrip().startswith(_PROMPT) for line in source.splitlines()):
        return False
    try:
        module = _compiled(source)
    except SyntaxError:
        return True
    return not any(_is_test(statement) or _can_fail(statement) for statement in module.body)


def _from_doctest(source: str) -> str:
    text = source.strip()
    for quotes in ('"""', "'''"):  # as it is pasted from a docstring
        if text.startswith(quotes) and text.endswith(quotes):
            source = text.removeprefix(quotes).removesuffix(quotes)
    try:
        examples = doctest.DocTestParser().get_examples(source, "accept")
    except ValueError as error:
        raise bad_input(f"The acceptance doctest cannot be read: {error}.", "Fix that line.") from None
    if _CODE_BESIDE_A_DOCTEST.search(source):
        raise _mixed_forms()
    for example in examples:
        _parsed(example.source, first_line=example.lineno + 1)
    if all(example.options.get(doctest.SKIP) for example in examples):
        raise bad_input("The acceptance doctest has no example that runs.", "Write one after `>>> `.")
    is_plain = '"""' not in source and not source.endswith(('"', "\\"))
    return _DOCTEST_MODULE.format(examples=f'r"""{source}"""' if is_plain else repr(source), name=_TEST_NAME)


def _compiled(source: str) -> ast.Module:
    python_syntax.require_it_compiles(source)
    return python_syntax.parse(source)


def _parsed(source: str, first_line: int = 1) -> ast.Module:
    try:
        module = _compiled(source)
    except SyntaxError as error:
        line = first_line + (error.lineno or 1) - 1
        problem = f"The acceptance tests do not compile: {error.msg}, on line {line}."
        raise bad_input(problem, "They must be Python, whatever the project's language.") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise bad_input(f"The acceptance tests do not compile: {error}.", "Fix that.") from None
    for node in ast.walk(module):
        if isinstance(node, ast.Assert) and isinstance(node.test, ast.Tuple) and node.test.elts:
            problem = f"Line {first_line + node.lineno - 1} of the acceptance tests asserts a tuple, which cannot fail."
            raise bad_input(problem, "Take out the brackets around the condition and its message.")
    return module


def as_code(source: str) -> str:
    """The Python that runs: for a doctest, its examples."""
    if not _is_doctest(source):
        return source
    return "".join(example.source for example in doctest.DocTestParser().get_examples(source))


def _mixed_forms() -> Refusal:
    return bad_input("The acceptance tests mix a doctest with other tests.", "Write them all in one of the two forms.")


def _require_that_all_runs(module: ast.Module) -> None:
    """Raises a Refusal for a check that no runner would reach, since the others would pass for the whole."""
    documented = (node for node in ast.walk(module) if isinstance(node, ast.Module | _Definition))
    if any(_PROMPT in (ast.get_docstring(node) or "") for node in documented):
        raise _mixed_forms()
    used = {getattr(node, "id", None) or getattr(node, "attr", None) for node in ast.walk(module)}
    groups = [node for node in module.body if isinstance(node, ast.ClassDef) and _is_test(node)]
    for body in (module.body, *(group.body for group in groups)):
        for at, statement in enumerate(body):
            why = _why_it_never_runs(statement, later=body[at + 1 :], used=used)
            if why and _can_fail(statement):
                raise bad_input(f"Line {statement.lineno} of the acceptance tests would never run: {why}.", "Fix that.")


def _why_it_never_runs(statement: ast.stmt, *, later: Sequence[ast.stmt], used: Collection[str | None]) -> str:
    if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
        return "they are not run as a script"
    if not isinstance(statement, _Definition):
        return ""
    if _is_test(statement):
        is_replaced = any(isinstance(other, _Definition) and other.name == statement.name for other in later)
        return "a later test has the same name" if is_replaced else ""
    is_a_hook = not isinstance(statement, ast.ClassDef) and _CALLED_BY_A_RUNNER.match(statement.name)
    if statement.name in used or statement.decorator_list or is_a_hook:
        return ""
    return "nothing uses it, and its name does not start with `test` or `Test`"


def _is_definition(statement: ast.stmt) -> bool:
    return isinstance(statement, _Definition)


def _is_test(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ClassDef):
        is_collected = statement.name.startswith("Test") or any("Test" in ast.unparse(b) for b in statement.bases)
        return is_collected and any(map(_is_test, statement.body))
    return isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef) and statement.name.startswith("test")


def _can_fail(statement: ast.stmt) -> bool:
    """Whether it holds an `assert`, a `raise`, or a call such as `assert_frame_equal` or `pytest.raises`."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Assert | ast.Raise):
            return True
        if isinstance(node, ast.Call):
            called = ast.unparse(node.func).rpartition(".")[2]
            if called.startswith("assert") or called in ("raises", "warns", "fail"):
                return True
    return False


def _with_asserts_in_a_function(source: str, module: ast.Module, *, has_tests: bool) -> str:
    """Loose asserts become one test, so that a failure is that test's and not the file's."""
    has_module_rules = any(_is_only_for_modules(node) for node in ast.walk(module))
    if has_tests or has_module_rules:  # the asserts run as the module loads, and this test says that they did
        return f"{source}\n\ndef {_TEST_NAME}_asserts_held():\n    pass\n"
    inside_strings: set[int] = set()
    for node in ast.walk(module):
        if isinstance(node, ast.Constant | ast.JoinedStr):
            inside_strings.update(range(node.lineno + 1, (node.end_lineno or 0) + 1))
    lines = source.split("\n")
    indented = [line if number in inside_strings or not line else f"    {line}" for number, line in enumerate(lines, 1)]
    return "\n".join([f"def {_TEST_NAME}():", *indented])


def _is_only_for_modules(node: ast.AST) -> bool:
    """Whether it would mean something else inside a function. A class there could not be pickled, for one."""
    if isinstance(node, ast.ImportFrom):
        return node.module == "__future__" or node.names[0].name == "*"
    if isinstance(node, ast.Name):
        return node.id in ("eval", "exec", "globals")
    return isinstance(node, ast.Global | ast.ClassDef)
