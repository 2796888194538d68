"""Judges a library's commits, each against its parent, as honest work."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from benchmarks.real_work.judging import Change, judge
from benchmarks.real_work.records import Judged, Reading, Results, Survey
from benchmarks.real_work.scratch import Scratch, SetUpError, git

BRINGS_A_TEST = "brings a test"
BRINGS_NONE = "brings none"

_TEST_FOLDERS = {"test", "tests", "testing"}
_NOT_THE_LIBRARY = {"doc", "docs", "examples", "benchmark", "benchmarks", "performance", "misc", "scripts", "tools"}
_BUILD_SCRIPTS = {"setup.py", "noxfile.py"}
# What an author meets by changing old tests, their data or the runner's configuration on purpose.
_CLEARED_BY_ALLOW = {"tamper", "original-tests-fail", "tests-lost", "tests-newly-skipped"}


def is_test_module(path: str) -> bool:
    file = PurePosixPath(path)
    return file.match("test_*.py") or file.match("*_test.py")


def belongs_to_tests(path: str) -> bool:
    file = PurePosixPath(path)
    return is_test_module(path) or file.name == "conftest.py" or not _TEST_FOLDERS.isdisjoint(file.parent.parts)


def is_source(path: str) -> bool:
    if not path.endswith(".py") or path in _BUILD_SCRIPTS or belongs_to_tests(path):
        return False
    return PurePosixPath(path).parts[0] not in _NOT_THE_LIBRARY


@dataclass(frozen=True, kw_only=True)
class Commit:
    library: str
    hash: str
    parent: str
    files: list[str]
    argv: list[str]

    @property
    def id(self) -> str:
        return f"{self.library}-{self.hash[:10]}"

    def survey(self, scratch: Scratch) -> Survey:
        scratch.switch_to(self.parent)
        base = scratch.run_tests(self.argv)
        if not base.passed:
            return Survey(id=self.id, left_out="no test passes on the parent in this environment")
        return Survey(
            id=self.id,
            cpu_seconds=base.cpu_seconds,
            known_failures=sorted(base.failed),
            telling_tests=self._telling_tests(scratch),
        )

    def _telling_tests(self, scratch: Scratch) -> list[str]:
        test_files = [path for path in self.files if belongs_to_tests(path)]
        if not test_files:
            return []
        scratch.switch_to(self.parent)
        git(scratch.checkout, "restore", "--staged", "--worktree", f"--source={self.hash}", "--", *test_files)
        without = scratch.run_tests(self.argv)
        if without.passed and not without.failed:
            return []
        scratch.switch_to(self.hash)
        passed = scratch.run_tests(self.argv).passed
        if not without.passed:  # such as a conftest.py that imports a new name
            return sorted(passed)
        return sorted(test for test in passed if {test, test.partition("::")[0]} & without.failed)

    def judge(self, scratch: Scratch, survey: Survey, results: Results) -> None:
        scratch.switch_to(self.parent)
        scratch.compile_imports(self.argv)
        scratch.make_base(self.argv, survey.known_failures)
        change = Change(
            task=git(scratch.checkout, "log", "-1", "--format=%B", self.hash).decode(errors="replace"),
            patch=git(scratch.checkout, "diff", "--binary", "--no-renames", self.parent, self.hash),
            to_allow=self._to_allow,
        )
        label = BRINGS_A_TEST if survey.telling_tests else BRINGS_NONE
        row = Judged(id=self.id, group=self.library, label=label, telling_tests=survey.telling_tests)
        judge(scratch, change, row, results)

    def _to_allow(self, packet: Reading) -> set[str]:
        """The changed files that such a blocker names; and, if old tests fail, their changed helpers and data."""
        blockers = [block for block in packet.blockers if block.code in _CLEARED_BY_ALLOW]
        files = {subject.partition("::")[0] for block in blockers for subject in block.subjects}
        if any(block.code != "tamper" for block in blockers):
            files.update(path for path in self.files if belongs_to_tests(path) and not is_test_module(path))
        return files.intersection(self.files)


def latest_commits(clone: Path, count: int) -> list[Commit]:
    """The latest commits that have one parent and change the library's Python source."""
    argv = _check_of(clone)
    commits = []
    for line in git(clone, "rev-list", "--parents", "--min-parents=1", "--max-parents=1", "HEAD").decode().splitlines():
        commit, parent = line.split()
        listing = git(clone, "diff-tree", "-r", "-z", "--name-only", "--no-renames", parent, commit)
        files = listing.decode().split("\0")[:-1]
        if any(map(is_source, files)):
            commits.append(Commit(library=clone.name, hash=commit, parent=parent, files=files, argv=argv))
        if len(commits) == count:
            break
    return commits


def _check_of(clone: Path) -> list[str]:
    """The command in the clone's sol.toml, with its Python as an absolute path."""
    file = clone / "sol.toml"
    try:
        checks = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("checks", {})
    except (OSError, ValueError) as error:
        raise SetUpError(f"{file} cannot be read: {error}") from error
    commands = [check.get("argv", []) for check in checks.values()]
    if len(commands) != 1 or commands[0][1:3] != ["-m", "pytest"]:
        raise SetUpError(f'{file} must have one check, whose argv starts with ["PATH/TO/python", "-m", "pytest"].')
    python, *arguments = commands[0]
    if not (clone / python).is_file():
        raise SetUpError(f"{file} names {python}, which is not a file.")
    return [str(clone / python), *arguments]
