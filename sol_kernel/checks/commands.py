"""Follows a check's command through its scripts and wrappers, to learn what it loads."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Callable, Sequence

from sol_kernel.checks.runners import RUNNERS, reportings
from sol_kernel.checks.runners.runner import Runner, Trace
from sol_kernel.workspace.store import Store

Reader = Callable[[str], bytes | None]

# Programs whose next word is a script. A runner with `runs_scripts` counts as one too.
_INTERPRETERS = {"sh", "bash", "zsh", "dash", "tsx", "perl", "ruby", ".", "source", "run"}
# Words that may stand before a program.
_PREFIXES = {
    "exec", "env", "time", "timeout", "command", "if", "then", "else", "do", "!", "{", "nice", "xvfb-run", "sudo",
    "npx",
}  # fmt: skip
# Those of interpreters and wrappers. The script comes after the value, as in `python -W error run.py`.
_FLAGS_WITH_A_VALUE = {"-W", "-X", "-o", "-euo", "--with", "--group", "--extra", "--python", "--source", "--stack-size"}
_COMMON_LOADING_FLAGS = {"-c", "-f", "-r", "--config", "--file"}
_LONGEST_FILE = 1 << 20
_MOST_VISITS = 300


def trace(argv: Sequence[str], read: Reader, files: Callable[[], Sequence[str]] = tuple, cwd: str = ".") -> Trace:
    """What a command loads, run in `cwd`. `read` returns a file of the tree, or None; `files` lists them all."""
    tracer = _Tracer(read)
    tracer.command(argv, [cwd])
    found = tracer.found
    named = [tracer.runner_named(word) for word in argv]
    direct = [reporting for reporting in reportings() if reporting.is_direct(argv, named)]
    found.direct = bool(direct)
    found.promises_report = any(reporting.is_certain for reporting in direct)
    scripts = frozenset(found.scripts)
    for runner in found.runners:
        if runner.command.find_plugins:
            found.plugins |= runner.command.find_plugins(files(), tracer.text)
        if runner.command.find_setup:
            found.scripts |= runner.command.find_setup(files(), tracer.text, scripts)
    return found


def trace_in(store: Store, tree: str, argv: Sequence[str], cwd: str = ".") -> Trace:
    """What a command loads, going by the files of a stored tree."""
    return trace(argv, functools.partial(store.contents, tree), functools.partial(store.paths, tree), cwd)


class _Tracer:
    """Reads commands without running them. Where a word could mean several things, it follows them all."""

    def __init__(self, read: Reader) -> None:
        self.found = Trace()
        self._read = read
        self._visited: set[tuple[str, ...]] = set()
        self._programs: dict[str, Runner] = {}
        self._test_flags: set[str] = set()
        self._loading_flags = set(_COMMON_LOADING_FLAGS)
        self._plugin_flags: set[str] = set()
        self._report_flags: set[str] = set()
        for runner in RUNNERS:
            self._programs.update(dict.fromkeys(runner.programs, runner))
            self._test_flags.update(runner.command.test_flags)
            self._loading_flags.update(runner.command.loading_flags)
            self._plugin_flags.update(runner.command.plugin_flags)
            self._report_flags.update(runner.command.report_flags)

    def text(self, path: str) -> str:
        data = self._read(path) or b""
        return data[:_LONGEST_FILE].decode("utf-8-sig", "replace").replace("\r\n", "\n")

    def first_visit(self, *key: str) -> bool:
        is_first = key not in self._visited and len(self._visited) < _MOST_VISITS
        self._visited.add(key)
        return is_first

    def runner_named(self, word: str) -> Runner | None:
        program = posixpath.basename(word)
        if program in self._programs:
            return self._programs[program]
        runner = self._programs.get(program.rstrip("0123456789."))
        return runner if runner and runner.command.has_version_suffix else None

    def shell(self, text: str, folders: Sequence[str]) -> None:
        text = text.replace("\\\n", " ")
        text = re.sub(r"(?m)(^|\s)#.*", "", text)  # comments
        text = re.sub(r"""\$\([^()\n]*\)["']?/""", "$HERE/", text)  # such as "$(dirname "$0")"/
        folders = list(folders)
        for line in re.split(r"[\n;&|()`]", text):
            unquoted = re.sub(r"""["']""", "", line)
            words = unquoted.lstrip("\t @-+").split()  # a recipe's line may start with these
            if len(words) > 1 and words[0] == "cd":
                folders.append(posixpath.normpath(words[1]))
            self.command(words, folders)

    def command(self, argv: Sequence[str], folders: Sequence[str]) -> None:
        """Trace one command, word by word.

        In `env CI=1 node -r hook.js run.js`, the first two words only precede the program. `node` is a runner that
        runs scripts, `hook.js` follows one of its loading flags, and `run.js` is its script. Both files are followed.
        """
        words = _with_values_apart(argv)
        self.found.words.update(words)
        expects_program = True  # the next plain word is a program or a script
        after_tool = False  # an earlier word is a runner or an interpreter, whose flags may load files
        before = ""
        for at, word in enumerate(words):
            runner = self.runner_named(word)
            is_flag = word.startswith("-")
            is_loaded = after_tool and before in self._loading_flags
            if runner and runner.command.is_common_word and (is_loaded or not expects_program):
                runner = None
            if before in self._report_flags:
                self.found.reports.update(_paths_meant(word, folders))
            elif " " in word and re.fullmatch(r"-\w*c", before):  # sh -c 'some code'
                self.shell(word, folders)
            elif before in self._plugin_flags:
                self.found.plugins.add(word)
            elif before == "-m" and expects_program and not runner:
                self._module(word, folders)
            elif is_loaded or word.endswith((".sh", ".mk")) or (expects_program and not is_flag):
                self._script(word, folders)
            if runner:
                self._enter(runner, words[at + 1 :], folders)

            is_interpreter = runner.command.runs_scripts if runner else posixpath.basename(word) in _INTERPRETERS
            if word in self._test_flags:
                expects_program = False
            elif not is_flag and before not in self._loading_flags and before not in _FLAGS_WITH_A_VALUE:
                expects_program = is_interpreter or (expects_program and _may_precede_a_program(word))
            if runner or is_interpreter:
                after_tool = True
            before = word

    def _module(self, name: str, folders: Sequence[str]) -> None:
        stem = name.replace(".", "/")
        self._script(f"{stem}.py", folders)
        self._script(f"{stem}/__main__.py", folders)

    def _script(self, word: str, folders: Sequence[str]) -> None:
        for path in _paths_meant(word, folders):
            if self._read(path) is None or not self.first_visit(path):
                continue
            self.found.scripts.add(path)
            text = self.text(path)
            if _is_shell_script(path, text):
                self.shell(text, [*folders, posixpath.dirname(path)])
            else:
                self.found.runners.update(_runners_shown_in(text))

    def _enter(self, runner: Runner, arguments: Sequence[str], folders: Sequence[str]) -> None:
        self.found.runners.add(runner)
        self.found.calls.append((runner, arguments))
        self.found.runners.update(runner.command.starts)
        if runner.command.follow:
            runner.command.follow(self, arguments, folders)


def _with_values_apart(argv: Sequence[str]) -> list[str]:
    """The words, with `--flag=value` as two."""
    words = []
    for word in argv:
        words += word.split("=", 1) if word.startswith("--") else [word]
    return words


def _may_precede_a_program(word: str) -> bool:
    """Whether a word is a prefix, an assignment, a variable, or a number such as a prefix takes."""
    return word in _PREFIXES or "=" in word or word.startswith("$") or word.isdigit()


def _paths_meant(word: str, folders: Sequence[str]) -> set[str]:
    """The paths of the tree that a word may mean. A leading variable is taken for one of the folders."""
    name = re.sub(r"^.*\$[^/]*/", "", word)
    paths = {posixpath.normpath(posixpath.join(folder, name)) for folder in folders}
    return {path for path in paths if path != "." and not path.startswith(("/", "..")) and "\0" not in path}


def _is_shell_script(path: str, text: str) -> bool:
    has_no_ending = "." not in posixpath.basename(path)
    return has_no_ending or path.endswith((".sh", ".bash")) or bool(re.match(r"#!.*sh\b", text))


def _runners_shown_in(script: str) -> list[Runner]:
    shown = []
    for runner in RUNNERS:
        pattern = runner.command.script_pattern
        if pattern and re.search(pattern, script):
            shown.append(runner)
    return shown
