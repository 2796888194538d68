"""A run of a check: what decides it, and what it showed."""

from __future__ import annotations

import os
from typing import Any

import msgspec

from sol_kernel.base import disk
from sol_kernel.base.codes import Word
from sol_kernel.base.secret_rules.hit import MASK
from sol_kernel.base.value import Value
from sol_kernel.domain.config import Confinement
from sol_kernel.domain.gitnames import NO_NAMES, GitNames
from sol_kernel.domain.trees import Output

_ID_LENGTH = 16


class Status(Word):
    """The outcome of one test, from best to worst."""

    PASSED = "passed"
    SKIPPED = "skipped"  # by the test's own file
    XFAILED = "xfailed"
    DIVERTED = "diverted"  # skipped from elsewhere
    FILE_SKIPPED = "file-skipped"
    XPASSED = "xpassed"  # against a strict mark, which fails the run
    FAILED = "failed"
    UNLOADABLE = "unloadable"  # a whole file

    @property
    def failing(self) -> bool:
        return self in (Status.XPASSED, Status.FAILED, Status.UNLOADABLE)

    @property
    def skipped(self) -> bool:
        return not self.failing and self is not Status.PASSED


Tests = dict[str, Status]


class BuildOutput(Value, frozen=True, kw_only=True):
    """The ignored files that are copied into each workspace."""

    digest: str | None  # of their copy. None if all the outputs are mounted instead
    outputs: tuple[Output, ...]
    # Where the checkout differed from the base, as it does for a judged change, the output may be of its own files.
    edits: dict[str, str] = {}  # each such file that is older than some output: its id in the store
    times: dict[str, int] = {}  # when those files and the outputs were last written

    def is_built_from(self, output: Output, path: str, oid: str) -> bool:
        """Whether the user built this output after they wrote this very version of a source."""
        return self.edits.get(path) == oid and self.times[path] <= self.times[output.path]


class Environment(Value, frozen=True, kw_only=True):
    """What a check is given beside its tree: dependencies, mounts and variables."""

    snapshots: dict[str, str] = {}  # path in the tree: digest
    linked: dict[str, str] = {}  # path in the tree: path on the host
    outside: dict[str, str] = {}  # path on the host: fingerprint
    read_only: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()  # those, or folders in those, that no check is known to need
    variables: dict[str, str] = {}
    manifests: dict[str, str] = {}  # each file that lists dependencies: its id in the store
    data: dict[str, str] = {}  # each read_only path: fingerprint. It may change under a check, unlike `outside`
    by_check: dict[str, dict[str, str]] = {}  # the variables in which a check differs, by a digest of its command
    bypasses_copy: bool = False  # the project is installed as a copy, so the tree is put before it
    git: GitNames = NO_NAMES
    built: BuildOutput | None = None

    @property
    def copies(self) -> list[str]:
        """The digests of all that it needs from the cache."""
        of_build_output = [self.built.digest] if self.built and self.built.digest else []
        return [*self.snapshots.values(), *of_build_output]

    @property
    def id(self) -> str:
        """A short name for the dependencies, or "none" if the check has none that we can see."""
        has_packages = any(path.endswith("-packages") for path in self.outside)
        if not (self.snapshots or self.linked or has_packages):
            return "none"
        return disk.digest((self.snapshots, self.outside))[:_ID_LENGTH]


class Setting(Value, frozen=True, kw_only=True):
    """All on this machine that a check reads beside its tree."""

    environment: Environment
    backend: str
    sandbox: Confinement

    @property
    def digest(self) -> str:
        passed_values = [os.environ.get(name) for name in self.sandbox.env]
        return disk.digest((self, passed_values))


class Errand(Value, frozen=True, kw_only=True):
    """What the code of `checks/guest/` does inside the check's Python. A run with an errand never clears work."""

    only: tuple[str, ...] = ()  # run just these files and tests
    accept: str = ""  # a test module, to run in place of the check's tests
    observers: dict[str, Any] = {}  # the settings of each, by its module's name
    needs_report: bool = True
    keeps_order: bool = False  # pytest runs `only` in the order given


class Shard(Value, frozen=True, kw_only=True):
    """One of the parts into which a run is split by file. The parts of a run differ only in their `index`."""

    index: int  # from 0
    count: int
    placed: dict[str, int] = {}  # by file: its part. Any other file goes by a checksum of its path


class Job(Value, frozen=True, kw_only=True):
    """All that decides a check's result. Files are named by digests, so any executor that has them can run it."""

    tree: str
    head: str  # the user's snapshot: the last commit of the check's own git
    argv: tuple[str, ...]
    timeout: float
    report: str | None
    setting: str  # the digest of a Setting
    cwd: str = "."
    env: dict[str, str] = {}
    attempt: int = 1
    leave_out: tuple[str, ...] = ()  # tests
    list_only: bool = False  # report the tests without running them
    errand: Errand | None = None
    without_output: tuple[str, ...] = ()  # build output that stays out of the workspace
    shard: Shard | None = None
    is_of_the_user: bool = False  # the tree is the user's own snapshot, so what it compiles may be kept

    @property
    def may_fill_caches(self) -> bool:
        """An errand may bring code that a model wrote, such as drafted tests."""
        return self.is_of_the_user and not self.errand

    @property
    def id(self) -> str:
        """Without the head and whose tree it is, so that the check of shipped work serves as the next task's base."""
        return disk.digest(msgspec.structs.replace(self, head="", is_of_the_user=False))


class Result(Value, frozen=True, kw_only=True):
    """What one run of a job showed."""

    status: int | None = None  # the exit status
    stopped: str | None = None  # the limit that ended it
    setup_failed: bool = False  # the sandbox could not start the command
    seconds: float = 0
    output: str = ""
    is_cut: bool = False  # parts of the output are missing
    root: str = ""  # where the tree lay during the run, and so how the output names it
    home: str = ""  # likewise, the home folder
    tests: Tests | None = None  # None where no report came
    bad_report: str | None = None  # why the report cannot be believed
    altered: tuple[str, ...] = ()  # files of the tree that the run changed
    rebuilt: tuple[str, ...] = ()  # build output that the run wrote or removed
    drifted: bool = False  # the environment is not the one that the job names
    reasons: tuple[str, ...] = ()  # why files did not load, or why no test passed
    observed: dict[str, tuple[str, ...]] = {}  # what the guest code reported, by topic: model text
    timings: dict[str, int] = {}  # by file, in the order of the run: its tests' milliseconds. A hint, and no evidence
    shards: int = 1  # how many runs it was merged from

    @property
    def failing(self) -> list[str]:
        return [test for test, status in (self.tests or {}).items() if status.failing]

    def continued_by(self, later: Result) -> Result:
        """This result, with the tests that only a later run reached and the files that it changed."""
        tests = {**(later.tests or {}), **(self.tests or {})}
        altered = tuple({*self.altered, *later.altered})
        return msgspec.structs.replace(self, tests=tests, altered=altered, rebuilt=(*self.rebuilt, *later.rebuilt))

    @property
    def masked(self) -> bool:
        return MASK in self.output
