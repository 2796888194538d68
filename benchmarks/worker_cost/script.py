"""The task and its 30 steps. Each step is one intention, written once for each harness."""

from __future__ import annotations

import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w
import tornado

SOURCE = "tornado/options.py"
TESTS = "tornado/test/options_test.py"
_NEIGHBOURS = [f"tornado/test/{name}_test.py" for name in ("options", "escape", "util", "template", "locale")]
CHECK = [sys.executable, "-m", "pytest", *_NEIGHBOURS]
TASK = (
    "In tornado.options, --debug=no and --debug=off turn a boolean option on. They must turn it off. Also, a timedelta "
    "option fails with a bare TypeError on '2H'. Units must ignore letter case, and an unknown unit must raise "
    "options.Error. Add tests."
)
_REPRODUCE = """python - <<'EOF'
import datetime
from tornado.options import OptionParser
options = OptionParser()
options.define("debug", type=bool)
options.define("wait", type=datetime.timedelta)
options.parse_command_line(["main.py", "--debug=off"])
print(options.debug)
options.parse_command_line(["main.py", "--wait=2H"])
print(options.wait)
EOF"""
_NEXT_TEST = "    def test_multiple_string(self):\n"
_NEW_TESTS = """    def test_words_for_false(self):
        for word in ["no", "Off", "false", "0"]:
            options = OptionParser()
            options.define("debug", type=bool)
            options.parse_command_line(["main.py", f"--debug={word}"])
            self.assertIs(options.debug, False)

    def test_timedelta_units_ignore_case(self):
        options = self._define_options()
        options.parse_command_line(["main.py", "--timedelta=2H 5Min"])
        self.assertEqual(options.timedelta, datetime.timedelta(hours=2, minutes=5))

    def test_timedelta_unknown_unit(self):
        options = self._define_options()
        with self.assertRaises(Error):
            options.parse_command_line(["main.py", "--timedelta=2fortnights"])

"""
_SUM = "                sum += datetime.timedelta(**{units: num})\n"
_GUARDED_SUM = """                try:
                    sum += datetime.timedelta(**{units: num})
                except TypeError:
                    raise Error("Unrecognized time unit: %r" % units) from None
"""
_LAST_WORDS = "Booleans take no and off, units ignore case, and an unknown unit raises Error. Three new tests cover it."


@dataclass(frozen=True, kw_only=True)
class Step:
    thought: str  # the same words in both harnesses
    tool: str | None  # the builtin worker's; None ends its round
    arguments: dict[str, Any]
    command: str  # for mini-swe-agent's one tool


def lay_out(root: Path) -> None:
    """Make a git checkout of the installed Tornado, which ships with its tests."""
    leave_out = shutil.ignore_patterns("__pycache__", "*.so", "*.key")
    shutil.copytree(Path(tornado.__file__).parent, root / "tornado", ignore=leave_out)
    (root / ".gitignore").write_text("__pycache__/\n.pytest_cache/\n")
    (root / "sol.toml").write_text(tomli_w.dumps({"checks": {"unit": {"argv": CHECK}}}))
    author = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    for arguments in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Start"]):
        subprocess.run(["git", *arguments], cwd=root, check=True)


def _shell(thought: str, command: str) -> Step:
    return Step(thought=thought, tool="shell", arguments={"command": command}, command=command)


def _search(thought: str, pattern: str, path: str) -> Step:
    command = f"grep -rnIE {shlex.quote(pattern)} {path}"
    return Step(thought=thought, tool="search", arguments={"pattern": pattern, "path": path}, command=command)


def _read_whole(thought: str, path: str) -> Step:
    return Step(thought=thought, tool="read", arguments={"path": path}, command=f"cat {path}")


def _edit(thought: str, path: str, old: str, new: str) -> Step:
    """In a shell, part of a line is changed with sed, and whole lines with a short script."""
    if "\n" in new:
        command = (
            f"python - <<'EOF'\nfrom pathlib import Path\np = Path('{path}')\n"
            f"p.write_text(p.read_text().replace('''{old}''', '''{new}'''))\nEOF"
        )
    else:
        command = f"sed -i 's/{old}/{new}/' {path}"
    return Step(thought=thought, tool="edit", arguments={"path": path, "old": old, "new": new}, command=command)


def steps_for(root: Path) -> list[Step]:
    def read_part(thought: str, path: str, first_words: str, lines: int) -> Step:
        text = (root / path).read_text()
        start = text.count("\n", 0, text.index(first_words)) + 1
        command = f"nl -ba {path} | sed -n '{start},{start + lines - 1}p'"  # as mini-swe-agent's prompt teaches
        arguments = {"path": path, "start": start, "lines": lines}
        return Step(thought=thought, tool="read", arguments=arguments, command=command)

    pytest = "python -m pytest"
    neighbours = " ".join(_NEIGHBOURS)
    return [
        _shell("I will start with the layout of the project.", "ls . tornado tornado/test"),
        _search("Next I need to find where values are parsed.", "_parse_bool|_parse_timedelta", "."),
        _read_whole("Both are in options.py, so I will read it.", SOURCE),
        read_part("I need the class that parses one option, in full.", SOURCE, "class _Option", 150),
        read_part("Now I will see how a flag reaches it.", SOURCE, "    def parse_command_line", 60),
        _search("Other modules may define boolean options.", "type=bool", "tornado"),
        read_part("The logging options have one.", "tornado/log.py", "def define_logging_options", 90),
        _search("I should know who else uses this module.", r"tornado\.options|OptionParser", "tornado"),
        _read_whole("The existing tests show the expected behaviour.", TESTS),
        _read_whole("Config files can give values as strings too.", "tornado/test/options_test_types_str.cfg"),
        read_part("I will check that those take the same path.", SOURCE, "    def parse_config_file", 70),
        _shell("Before any change, I will run the tests.", f"{pytest} -v {neighbours}"),
        _shell("They pass. Now I will reproduce both faults.", _REPRODUCE),
        _search("Both reproduce. I will match the wording of other errors.", r"raise Error\(", SOURCE),
        read_part("I need a place for the new tests.", TESTS, "    def _define_options", 70),
        _edit("I will add the tests first.", TESTS, _NEXT_TEST, _NEW_TESTS + _NEXT_TEST),
        _shell("They should fail without the fix.", f"{pytest} {TESTS}"),
        _edit("All three fail. Booleans come first.", SOURCE, '"0", "f")', '"0", "f", "no", "off")'),
        _edit("Now the case of units.", SOURCE, 'm.group(2) or "seconds"', 'm.group(2).lower() or "seconds"'),
        _shell("I will see what still fails.", f"{pytest} {TESTS}"),
        read_part("Only the unknown unit is left.", SOURCE, "    _TIMEDELTA_ABBREV_DICT", 45),
        _edit("I will turn the TypeError into our own error.", SOURCE, _SUM, _GUARDED_SUM),
        read_part("I will check the edit in place.", SOURCE, "    def _parse_timedelta", 30),
        _shell("The reproduction should now work.", _REPRODUCE),
        _shell("It does. Now the module's tests.", f"{pytest} -q {TESTS}"),
        _search("Something may rely on the old reading of these words.", "=(no|off)\\b", "tornado"),
        _read_whole("The test runner passes options too, so I will check it.", "tornado/test/runtests.py"),
        _shell("Nothing does. I will run the wider tests again.", f"{pytest} -v {neighbours}"),
        _shell("Last, I will review the change.", "git diff"),
        Step(thought=_LAST_WORDS, tool=None, arguments={}, command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"),
    ]
