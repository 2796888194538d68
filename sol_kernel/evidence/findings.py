"""What a judgement holds. Fields that a model could have written say so."""

from __future__ import annotations

from sol_kernel.config import Value
from sol_kernel.vocabulary import Block, Degradation


class Finding(Value, frozen=True):
    code: Block
    subjects: tuple[str, ...] = ()  # file names or test ids: model text
    note: str = ""  # computed


class TestDelta(Value, frozen=True):
    """Test ids are model text."""

    __test__ = False

    passed: int = 0
    fixed: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    lost: tuple[str, ...] = ()
    newly_skipped: tuple[str, ...] = ()
    tolerated: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    skipped: int | None = None  # a file that is skipped whole counts once
    unloadable: int | None = None  # files


class Signals(Value, frozen=True):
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


class Remark(Value, frozen=True):
    """All model text."""

    severity: str
    text: str
    file: str | None = None
    line: int | None = None


class Review(Value, frozen=True):
    remarks: tuple[Remark, ...] = ()
    degradations: dict[Degradation, str] = {}


class Judgement(Value, frozen=True):
    findings: tuple[Finding, ...] = ()
    degradations: dict[Degradation, str] = {}
    files: tuple[str, ...] = ()  # model text
    patch: str = ""  # model text
    cells: dict[str, str] = {}  # each changed notebook as a diff of cells: model text
    since_last: str = ""  # the diff from the round before: model text
    signals: Signals = Signals()
    ran: bool = False
    status: int | None = None
    seconds: float | None = None
    output: str = ""  # model text
    from_originals: bool = False  # the output is of the run with the tests as they were
    tests: TestDelta | None = None
    proven: bool = False  # something that failed at the base now passes
    masked: bool = False
    review: Review | None = None
