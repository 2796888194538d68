"""What a judgement holds. Fields that a model could have written say so."""

from __future__ import annotations

import msgspec

from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import Blocker, Degradation, Grade
from sol_kernel.base.value import Value
from sol_kernel.domain.jobs import Result
from sol_kernel.domain.rules import RuleResult

LINES_NOT_RUN = "lines not run"  # the title of the section whose subjects a diff marks as untested
SCOPE = "scope"  # of the one that lists the analyses which could not read its subjects


class Finding(Value, frozen=True, kw_only=True):
    """One thing that stands against a change."""

    code: Blocker
    subjects: tuple[str, ...] = ()  # file names or test ids: model text
    note: str = ""  # computed
    check: str = ""  # which one found it, where the task has several
    message: str = ""  # these are the code's own, unless they are given
    advice: Advice | None = None
    remedy: str = ""  # the advice in the API's words. It may be given in place of advice that names no step

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "message", self.message or self.code.message)
        if not self.remedy:
            msgspec.structs.force_setattr(self, "advice", self.advice or self.code.advice)
            msgspec.structs.force_setattr(self, "remedy", str(self.advice))

    def advice_for(self, episode: str) -> Advice:
        return Advice.of(self.advice or self.remedy).about(episode)


class Section(Value, frozen=True, kw_only=True):
    """What one analysis found. Packets and cards draw it, whichever analysis it came from."""

    title: str
    summary: str = ""  # computed; a line of the packet, unless it is empty
    subjects: tuple[str, ...] = ()  # model text: the files, lines or tests that the summary counts
    findings: tuple[Finding, ...] = ()
    output: str = ""  # model text: what a run of its own printed
    is_private: bool = False  # its output and its findings' subjects quote tests that no worker may see
    earns: Grade | None = None  # the grade that its tests support, if they fail without the change and pass with it
    discredited: tuple[str, ...] = ()  # tests whose pass does not count as a fix
    flaky: tuple[str, ...] = ()
    users_tests: Result | None = None  # a run of the change under the user's own tests; it is not stored


class TestDelta(Value, frozen=True, kw_only=True):
    """How the tests differ from the base's. Their ids are model text."""

    __test__ = False

    passed: int = 0
    fixed: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    lost: tuple[str, ...] = ()
    newly_skipped: tuple[str, ...] = ()
    tolerated: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    moved: int = 0  # to another file
    skipped: int | None = None  # a file that is skipped whole counts once
    unloadable: int | None = None  # files


class CheckOutcome(Value, frozen=True, kw_only=True):
    """How one check ended with the change, and without it. All of it is computed."""

    name: str
    status: int | None  # None if a limit ended it
    base_status: int | None
    seconds: float
    summary: str = ""  # its tests or its complaints, counted


class Signals(Value, frozen=True, kw_only=True):
    """Counts that tell a reader where to look. None of them blocks."""

    source_added: int = 0
    source_removed: int = 0
    test_added: int = 0
    test_removed: int = 0
    assertions_removed: int = 0
    skips_added: int = 0
    test_files_deleted: int = 0
    runner_mentions: int = 0  # new mentions of the test runner in code that is not a test
    binary_files: int = 0
    manifests_changed: int = 0
    files_renamed: int = 0


class Remark(Value, frozen=True, kw_only=True):
    """One point of a review. It is all model text."""

    severity: str
    text: str
    file: str | None = None
    line: int | None = None


class Review(Value, frozen=True, kw_only=True):
    remarks: tuple[Remark, ...] = ()
    degradations: dict[Degradation, str] = {}


class Judgement(Value, frozen=True, kw_only=True):
    """All that can be said of one change."""

    findings: tuple[Finding, ...] = ()
    degradations: dict[Degradation, str] = {}
    files: tuple[str, ...] = ()  # model text
    patch: str = ""  # model text
    cells: dict[str, str] = {}  # each changed notebook as a diff of cells: model text
    since_last: str = ""  # the diff from the round before: model text
    signals: Signals = Signals()
    ran: bool = False
    status: int | None = None  # of the first check that did not pass
    seconds: float | None = None
    checks: tuple[CheckOutcome, ...] = ()
    output: str = ""  # model text
    output_of: str = ""  # the title of the section that it comes from; empty for the checks' own
    output_is_private: bool = False  # it quotes tests that no worker may see
    sections: tuple[Section, ...] = ()
    tests: TestDelta | None = None
    proven: bool = False  # something that failed at the base now passes
    earned: Grade | None = None  # by the tests, blockers aside. None if it was stored without one: see `grade_of`
    waived: tuple[Finding, ...] = ()
    masked: bool = False
    review: Review | None = None
    rules: tuple[RuleResult, ...] = ()

    @property
    def is_clean(self) -> bool:
        return not self.findings
