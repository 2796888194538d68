"""Follows a check's command through scripts, Makefiles and package.json, to learn what it loads."""

from __future__ import annotations

import functools
import json
import posixpath
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from sol_kernel.workspace.store import Store

Reader = Callable[[str], bytes | None]

_ALIASES = {"py.test": "pytest", "gmake": "make", "yarn": "npm", "pnpm": "npm", "bun": "npm", "nodejs": "node"}
_RUNNERS = {
    "pytest", "python", "coverage", "tox", "nox", "uv", "poetry", "pdm", "hatch", "ruff", "mypy", "flake8", "pylint",
    "node", "npm", "jest", "vitest", "mocha", "ava", "tsc", "eslint", "playwright", "make", "just", "cargo", "go",
}  # fmt: skip
_INTERPRETERS = {"sh", "bash", "zsh", "dash", "python", "node", "tsx", "perl", "ruby", ".", "source", "run"}
_PREFIXES = {"exec", "env", "time", "command", "if", "then", "else", "do", "!", "{", "nice", "xvfb-run", "sudo"}
_LOADING_FLAGS = {
    "-c", "-f", "-r", "--config", "--config-file", "--rcfile", "--cov-config", "--require", "--import", "--loader",
    "--test-reporter", "--env-file", "--file", "--project",
}  # fmt: skip
_NAME_PLUGINS = ("conftest.py", "pyproject.toml", "pytest.ini", "pytest.toml", "setup.cfg", "tox.ini")
_MAKE_RULE = re.compile(r"^([^\s:=#][^:=#\n]*):(?!=)([^\n]*)((?:\n(?:\t[^\n]*|#[^\n]*|))*)", re.MULTILINE)
_MAKE_VARIABLE = re.compile(r"^(?:export +)?(\w+) *[:?+]*= *(.*)", re.MULTILINE)


@dataclass(kw_only=True)
class Trace:
    runners: set[str] = field(default_factory=set)
    scripts: set[str] = field(default_factory=set)  # files that it runs, or is configured by
    npm_scripts: set[str] = field(default_factory=set)
    plugins: set[str] = field(default_factory=set)  # modules that pytest is told to load
    reports: set[str] = field(default_factory=set)  # where a wrapper sends pytest's report
    words: set[str] = field(default_factory=set)
    direct: bool = False  # no wrapper stands between the check and a runner that reports


def _program(word: str) -> str:
    name = re.sub(r"(?<=python)[\d.]+$", "", posixpath.basename(word))
    return _ALIASES.get(name, name)


def _inside(word: str, folders: list[str]) -> set[str]:
    """The paths of the tree that a word may mean. A leading variable is taken for one of the folders."""
    name = re.sub(r"^.*\$[^/]*/", "", word)
    paths = {posixpath.normpath(posixpath.join(folder, name)) for folder in folders}
    return {path for path in paths if path != "." and not path.startswith(("/", "..")) and "\0" not in path}


def trace(argv: Sequence[str], read: Reader, files: Callable[[], Sequence[str]] = tuple) -> Trace:
    tracer = _Tracer(read)
    tracer.command(list(argv), ["."])
    found, programs = tracer.found, [_program(word) for word in argv]
    found.direct = "pytest" in programs or (programs[0] == "node" and "--test" in argv)
    if "pytest" in found.runners:
        for name in (path for path in files() if path.endswith(_NAME_PLUGINS)):
            text = tracer.text(name)
            found.plugins.update(re.findall(r"""[\s"']-p[\s"',]{0,8}([\w.]+)""", text))
            for listed in re.findall(r"pytest_plugins\s*=\s*([\[(][^\])]*|.*)", text):
                found.plugins.update(re.findall(r"""["']([\w.]+)["']""", listed))
    return found


def trace_in(store: Store, tree: str, argv: Sequence[str]) -> Trace:
    """What a command loads, going by the files of a stored tree."""
    return trace(argv, functools.partial(store.contents, tree), functools.partial(store.paths, tree))


class _Tracer:
    def __init__(self, read: Reader) -> None:
        self._read, self.found = read, Trace()
        self._seen: set[object] = set()

    def text(self, path: str) -> str:
        return (self._read(path) or b"")[: 1 << 20].decode("utf-8-sig", "replace").replace("\r\n", "\n")

    def _first(self, *key: object) -> bool:
        fresh = key not in self._seen and len(self._seen) < 300
        self._seen.add(key)
        return fresh

    def shell(self, text: str, folders: list[str]) -> None:
        text = re.sub(r"(?m)(^|\s)#.*", "", text.replace("\\\n", " "))
        text = re.sub(r"""\$\([^()\n]*\)["']?/""", "$HERE/", text)
        folders = list(folders)
        for line in re.split(r"[\n;&|()`]", text):
            words = re.sub(r"""["']""", "", line).lstrip("\t @-+").split()
            if words[:1] == ["cd"] and words[1:]:
                folders.append(posixpath.normpath(words[1]))
            self.command(words, folders)

    def command(self, words: list[str], folders: list[str]) -> None:
        words = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
        self.found.words.update(words)
        runs_next = True  # the next plain word is a program or a script
        for at, word in enumerate(words):
            program, before = _program(word), words[at - 1] if at else ""
            loaded = before in _LOADING_FLAGS and any(_program(w) in _RUNNERS | _INTERPRETERS for w in words[:at])
            if before in ("--junitxml", "--junit-xml"):
                self.found.reports.update(_inside(word, folders))
            elif re.fullmatch(r"-\w*c", before) and " " in word:
                self.shell(word, folders)
            elif before == "-p":
                self.found.plugins.add(word)
            elif before == "-m" and runs_next and program not in _RUNNERS:
                for ending in (".py", "/__main__.py"):
                    self._script(word.replace(".", "/") + ending, folders)
            elif loaded or word.endswith((".sh", ".mk")) or (runs_next and word[:1] != "-"):
                self._script(word, folders)
            if program in _RUNNERS:
                self._runner(program, words[at + 1 :], folders)
            if word == "--test":
                runs_next = False
            elif word[:1] != "-" and before not in _LOADING_FLAGS:
                continues = word in _PREFIXES or "=" in word or word[:1] == "$" or word.isdigit() or word == "timeout"
                runs_next = program in _INTERPRETERS or (runs_next and continues)

    def _script(self, word: str, folders: list[str]) -> None:
        for path in _inside(word, folders):
            if self._read(path) is None or not self._first(path):
                continue
            self.found.scripts.add(path)
            text = self.text(path)
            if path.endswith((".sh", ".bash")) or re.match(r"#!.*sh\b", text) or "." not in posixpath.basename(path):
                self.shell(text, [*folders, posixpath.dirname(path)])
            elif re.search(r"\bpytest\b", text):
                self.found.runners.add("pytest")

    def _runner(self, name: str, rest: list[str], folders: list[str]) -> None:
        self.found.runners.add(name)
        if name in ("tox", "nox", "hatch", "just"):
            self.found.runners.add("pytest")
        plain = [word for word in rest if word[:1] != "-" and "=" not in word]
        for folder in dict.fromkeys((*folders, *plain)):
            if name == "make":
                named = [rest[i + 1] for i, word in enumerate(rest[:-1]) if word in ("-f", "--file")]
                for file in (*named, "GNUmakefile", "makefile", "Makefile"):
                    self._make(posixpath.normpath(f"{folder}/{file}"), plain, folder)
            elif name == "npm":
                self._npm(folder, ["test" if word in ("t", "tst") else word for word in plain])

    def _make(self, path: str, goals: list[str], folder: str) -> None:
        if not (text := self.text(path).replace("\\\n", " ")) or not self._first(path, *goals):
            return
        for line in re.findall(r"(?m)^-?s?include +(.*)", text):
            for included in line.split():
                self.found.scripts.add(included := posixpath.normpath(f"{folder}/{included}"))
                text += "\n" + self.text(included)
        variables = {"MAKE": "make", **dict(_MAKE_VARIABLE.findall(text))}
        for _ in range(3):
            text = re.sub(r"\$[({](\w+)[)}]", lambda use: variables.get(use[1], "$X")[:200], text)[: 1 << 21]
        rules = [(names.split(), needs, recipe) for names, needs, recipe in _MAKE_RULE.findall(text)]
        wanted = [goal for goal in goals if any(goal in names for names, _, _ in rules)]
        wanted = wanted or [names[0] for names, _, _ in rules if names[0][0] != "."][:1]
        for goal in wanted:
            for names, needs, recipe in rules:
                if goal in names:
                    prerequisites, _, inline = needs.partition(";")
                    wanted += [need for need in prerequisites.split() if need not in wanted]
                    self.shell(f"{inline}\n{recipe}", [folder])

    def _npm(self, folder: str, names: list[str]) -> None:
        scripts = {}
        with suppress(ValueError, AttributeError, TypeError):
            scripts = dict(json.loads(self.text(posixpath.normpath(f"{folder}/package.json"))).get("scripts", {}))
        for name in (prefix + name for name in names for prefix in ("pre", "", "post")):
            self.found.npm_scripts.add(name)
            if name in scripts and self._first(folder, "npm", name):
                self.shell(str(scripts[name]), [folder])
