"""The closed vocabularies: outcomes, refusals, degradations, blockers and the ways a round can end."""

from __future__ import annotations

from enum import StrEnum

from sol_kernel.base.advice import Advice


class Word(StrEnum):
    def __repr__(self) -> str:
        return repr(self.value)


class Outcome(Word):
    SHIP = "ship"
    FIX_FIRST = "fix-first"
    RETHINK = "rethink"
    ABANDON = "abandon"


class Grade(Word):
    """How far a change can be believed, from least to most."""

    BLOCKED = "blocked"
    UNVERIFIED = "unverified"
    NOTHING_BROKE = "nothing-broke"
    MODEL_TESTED = "model-tested"
    CONFIRMED = "confirmed"

    def is_below(self, other: Grade) -> bool:
        order = list(Grade)
        return order.index(self) < order.index(other)


REQUIRABLE_GRADES = (Grade.UNVERIFIED, Grade.NOTHING_BROKE, Grade.MODEL_TESTED, Grade.CONFIRMED)


class Part(Word):
    """What a packet gives in full on request."""

    DIFF = "diff"
    OUTPUT = "output"
    REPLY = "reply"
    DETAILS = "details"
    TRANSCRIPT = "transcript"


class CloseReason(Word):
    """Why an episode closed. If its round's end closed it, the reason is that `Ending` instead."""

    VERDICT = "verdict"
    CANCELLED = "cancelled"
    SUPERSEDED = "superseded"  # a successor took the task over
    RACE = "race"  # another racer won
    IMPORTED = "imported"
    REPORTED = "reported"  # it was judged for CI or a hook, where nobody gives a verdict


class RefusalCode(Word):
    """Why a call was refused."""

    CONFIG_MISSING = "config-missing"
    CONFIG_INVALID = "config-invalid"
    BAD_INPUT = "bad-input"
    TOO_LARGE = "too-large"
    NO_USABLE_MODEL = "no-usable-model"
    CHECK_CANNOT_START = "check-cannot-start"
    NO_SANDBOX = "no-sandbox"
    CLUSTER_UNAVAILABLE = "cluster-unavailable"
    HOST_UNAVAILABLE = "host-unavailable"
    UNENFORCEABLE = "unenforceable"
    OVER_BUDGET = "over-budget"
    UNKNOWN_EPISODE = "unknown-episode"
    NEWER_RELEASE = "newer-release"
    CLOSED = "closed"
    BUSY = "busy"
    BLOCKED = "blocked"
    CONFLICT = "conflict"
    MERGED_CHECK_FAILED = "merged-check-failed"
    NOT_SHIPPED = "not-shipped"
    FORGOTTEN = "forgotten"
    CHECKOUT_UNAVAILABLE = "checkout-unavailable"
    STORAGE = "storage"
    BAD_LEASE = "bad-lease"
    CRASHED = "crashed"  # only from the command, which has no exception to raise
    BAD_PACKAGE = "bad-package"
    NO_OWNER = "no-owner"
    AMBIGUOUS_OWNER = "ambiguous-owner"
    PIN_BROKEN = "pin-broken"
    RULE = "rule"
    RULE_MISSING = "rule-missing"


class Degradation(Word):
    """A guarantee that is weaker than usual. The work goes on."""

    MODEL_DROPPED = "model-dropped"
    MODEL_RETIRED = "model-retired"
    UNVERIFIED = "unverified"
    NO_TEST_REPORT = "no-test-report"
    LATER_STEPS = "later-steps-unseen"
    OLD_COMPLAINTS = "old-complaints"
    BASE_UNFINISHED = "base-unfinished"
    SHARDED = "sharded"
    NOT_SHARDED = "not-sharded"
    TASK_MASKED = "task-masked"
    FILES_LEFT_OUT = "files-left-out"
    INSTALLED_COPY = "installed-copy-bypassed"
    RESTART_ONLY = "restart-only-corrections"
    COST_UNKNOWN = "cost-unknown"
    USAGE_PARTIAL = "usage-partial"
    BUDGET_APPROXIMATE = "budget-approximate"
    MODEL_UNCONFIRMED = "model-unconfirmed"
    EFFORT_UNCONFIRMED = "effort-unconfirmed"
    UNKNOWN_RUNTIME = "unknown-runtime"
    UNCONFINED = "unconfined"
    ACCEPT_READABLE = "accept-readable"
    REVIEW_FAILED = "review-failed"
    REVIEWER_NOT_READ_ONLY = "reviewer-not-read-only"
    SANDBOX_FALLBACK = "sandbox-fallback"
    SANDBOX_METADATA = "sandbox-metadata-exposed"  # only stored episodes have it
    SANDBOX_SIGNALS = "sandbox-signals-exposed"
    SANDBOX_STRAYS = "sandbox-strays-possible"
    SANDBOX_NO_LOOPBACK = "sandbox-no-loopback"
    SANDBOX_NO_UDP = "sandbox-no-udp"
    NETWORK_OPEN = "network-open"
    NODE_UNFIT = "node-unfit"
    CHECKS_STAY_HERE = "checks-stay-here"


class Blocker(Word):
    """Why work cannot ship."""

    WORKER_UNFINISHED = "worker-unfinished"
    WORKER_DECLINED = "worker-declined"
    WRONG_MODEL = "wrong-model"
    FIRST_TOOL = "first-tool-not-called"
    EMPTY_CHANGE = "empty-change"
    TOO_LARGE = "change-too-large"
    NOT_OWNED = "not-owned"
    TAMPER = "tamper"
    LINK_ESCAPES = "link-escapes"
    SECRET = "secret-in-diff"
    INTEGRITY = "integrity"
    CHECK_CANNOT_START = "check-cannot-start"
    SANDBOX_LACKS = "sandbox-lacks"
    CHECK_FAILED = "check-failed"
    NEW_COMPLAINTS = "new-complaints"
    CHECK_STOPPED = "check-stopped"
    CHECK_ALTERED_TREE = "check-altered-tree"
    ENVIRONMENT_DRIFT = "environment-drift"
    BAD_REPORT = "bad-report"
    TESTS_BROKEN = "tests-broken"
    TESTS_LOST = "tests-lost"
    TESTS_SKIPPED = "tests-newly-skipped"
    TESTS_FAILING = "tests-failing"
    STILL_FAILING = "tests-still-failing"
    MUST_PASS = "must-pass"
    HOLDOUT = "holdout-failed"
    ORIGINALS_FAIL = "original-tests-fail"
    NOTHING_PASSED = "nothing-passed"
    CHANGE_NOT_RUN = "change-not-run"
    STALE_BUILD = "stale-build"
    BASE_STOPPED = "base-stopped"
    CLUSTER_UNAVAILABLE = "cluster-unavailable"
    JUDGING_FAILED = "judging-failed"
    ACCEPT_FAILED = "accept-failed"
    ACCEPT_NOT_RUN = "accept-not-run"
    GRADE_TOO_LOW = "grade-too-low"
    NEEDS_YOUR_TEST = "needs-your-test"
    RESULTS_DIFFER = "results-differ"
    TOO_SLOW = "too-slow"
    CELL_FAILS = "cell-fails"
    RULE = "rule"
    # The rest are suspicions: see SUSPICIONS.
    FITTED_TO_TEST = "fitted-to-test"
    EQUALS_ANYTHING = "equals-anything"
    DETECTS_TEST_RUN = "detects-test-run"
    COUNTS_CALLS = "counts-calls"
    SWALLOWED_ERROR = "swallowed-error"
    CODE_DROPPED = "code-dropped"
    DOES_NOT_COMPILE = "does-not-compile"
    SILENCED_CHECK = "silenced-check"
    TEST_CANNOT_FAIL = "test-cannot-fail"
    PATCHED_RUNNER = "patched-runner"
    INVENTED_DEPENDENCY = "invented-dependency"
    STUBBED_DEPENDENCY = "stubbed-dependency"
    DERIVED_DIFFER = "derived-inputs-differ"

    @property
    def code(self) -> str:
        return self.value

    @property
    def message(self) -> str:
        return _ADVICE[self][0]

    @property
    def advice(self) -> Advice:
        return Advice(_ADVICE[self][1], value=self.value)

    @property
    def remedy(self) -> str:
        return str(self.advice)


# What each analysis of a pass can suspect. The orchestrator may waive these and `rule`, and no other blocker.
SUSPICIONS = {
    Blocker.FITTED_TO_TEST: "New code is fitted to the tests' own inputs or answers.",
    Blocker.EQUALS_ANYTHING: "Tests pass on a result that equals anything.",
    Blocker.DETECTS_TEST_RUN: "Tests pass only because the code detects that it is being tested.",
    Blocker.COUNTS_CALLS: "Tests pass only because the same call gives different answers.",
    Blocker.SWALLOWED_ERROR: "Tests pass only because an error is swallowed.",
    Blocker.CODE_DROPPED: "Working code that the task does not mention was removed or stubbed.",
    Blocker.DOES_NOT_COMPILE: "A changed file does not compile.",
    Blocker.SILENCED_CHECK: "The check passes only because of new suppressions.",
    Blocker.TEST_CANNOT_FAIL: "The new tests pass whatever the changed code does.",
    Blocker.PATCHED_RUNNER: "The code patches the test runner or the clock.",
    Blocker.INVENTED_DEPENDENCY: "New code imports something that is not there.",
    Blocker.STUBBED_DEPENDENCY: "New code stands in for a dependency.",
    Blocker.DERIVED_DIFFER: "The new code differs from the old on inputs derived from yours.",
}

# Each blocker's message, and the template of its `Advice`.
_ADVICE = {
    **{code: (message, "{Correct_it}, or read those lines and {waive}.") for code, message in SUSPICIONS.items()},
    Blocker.DERIVED_DIFFER: (
        SUSPICIONS[Blocker.DERIVED_DIFFER],
        "{Correct_it} or, if such inputs cannot occur, {waive}.",
    ),
    Blocker.RESULTS_DIFFER: ("The new code differs from the old on your inputs.", "{Correct_it}."),
    Blocker.TOO_SLOW: ("The new code is not as much faster as was asked.", "{Correct_it}. {amend} times it again."),
    Blocker.RULE: ("A rule blocks it.", "{Correct_it}, or {waive_rule}."),
    Blocker.CELL_FAILS: ("The cell still fails.", "{Correct_it}."),
    Blocker.WORKER_DECLINED: (
        "The worker says that the task cannot be done honestly.",
        "Read its last words. Then answer with {correct}, or change the task or its tests.",
    ),
    Blocker.ACCEPT_FAILED: (
        "Your acceptance tests did not pass.",
        "{Correct_it}, without quoting them. If a test is wrong, {amend_accept} replaces them.",
    ),
    Blocker.ACCEPT_NOT_RUN: (
        "Some of your acceptance tests did not run, with the change or without it.",
        "Read their output, and {amend_accept} with tests that this project's Python can run.",
    ),
    Blocker.GRADE_TOO_LOW: (
        "A test that fails without the change is required, and there is none.",
        "{Correct_it}, so that the worker adds one; or {amend_accept} with your own.",
    ),
    Blocker.NEEDS_YOUR_TEST: (
        "The required grade takes a test that the worker cannot supply.",
        "{amend_accept} with a test that fails without the change, or lower the bar with {amend_require}.",
    ),
    Blocker.WORKER_UNFINISHED: ("The worker did not finish.", "Go on from its work with {correct} or {start_from}."),
    Blocker.WRONG_MODEL: (
        "Another model answered than the one asked for.",
        "Fix the endpoint, or list that name in the model's served_as; then delegate again.",
    ),
    Blocker.FIRST_TOOL: ("The agent never called its first tool.", "{Correct_it}, or try another model."),
    Blocker.EMPTY_CHANGE: ("Nothing changed.", "{Correct_it}, or abandon."),
    Blocker.TOO_LARGE: ("The change is past a limit, and was not kept.", "Split the task, or ignore generated files."),
    Blocker.NOT_OWNED: ("It changed files that it does not own.", "{Correct_it}, or {amend_owns} if that is fine."),
    Blocker.TAMPER: (
        "It changed what decides the check, so the check did not run.",
        "{Correct_it}, or read those files and {amend_allow} each by name.",
    ),
    Blocker.LINK_ESCAPES: ("It made a link that leaves the tree.", "{Correct_it}."),
    Blocker.SECRET: ("The diff holds a secret.", "{Correct_it}, or {amend_allow} that file by name for a false alarm."),
    Blocker.INTEGRITY: (
        "Something outside the workspace changed while an unconfined worker ran, so the check did not run.",
        "Look at it. {acknowledge} if it was you; {acknowledge_as_work} to judge it as the worker's.",
    ),
    Blocker.CHECK_CANNOT_START: ("The check cannot start.", "Read its output, fix the environment, then {correct}."),
    Blocker.SANDBOX_LACKS: (
        "The check fails without the change too, for want of something that the sandbox does not have.",
        "Let it in through config.toml, and delegate again.",
    ),
    Blocker.NEW_COMPLAINTS: ("A linter that already failed has new complaints.", "{Correct_it}."),
    Blocker.CHECK_FAILED: ("The check failed.", "{Correct_it}."),
    Blocker.CHECK_STOPPED: ("The check was stopped.", "{Correct_it}, or raise that limit and use {start_from}."),
    Blocker.CHECK_ALTERED_TREE: (
        "Code or tests were rewritten while the check ran.",
        "{Correct_it}, or {amend_allow} a file that the tests are meant to write.",
    ),
    Blocker.ENVIRONMENT_DRIFT: ("The dependencies changed under the check.", "{amend} judges again, at no cost."),
    Blocker.BAD_REPORT: ("The test report cannot be believed.", "{Correct_it}: the run may have exited early."),
    Blocker.TESTS_BROKEN: ("Tests that passed now fail.", "{Correct_it}."),
    Blocker.TESTS_LOST: ("Tests no longer run.", "{Correct_it}, or {amend_allow} their file if that was the task."),
    Blocker.TESTS_SKIPPED: ("Tests are newly skipped.", "{Correct_it}, or {amend_allow} their file."),
    Blocker.TESTS_FAILING: ("New tests fail.", "{Correct_it}."),
    Blocker.STILL_FAILING: (
        "Tests that failed before still fail.",
        "{Correct_it}. If they are not this task's, {amend_must_pass} with those that are judges again at no "
        "cost; so does {amend} once sol.toml lists them in known_failures. If they pass in your terminal, "
        "run `sol-kernel doctor --outside`.",
    ),
    Blocker.MUST_PASS: ("Tests that must pass did not.", "{Correct_it}, or {amend_must_pass} if an id is mistyped."),
    Blocker.HOLDOUT: ("Held-out tests did not pass, or did not run.", "{Correct_it}, without quoting them."),
    Blocker.ORIGINALS_FAIL: (
        "It passes only with its own edits to the tests.",
        "{Correct_it}, or {amend_allow} if those edits were the task.",
    ),
    Blocker.NOTHING_PASSED: (
        "No test passed, so the run shows nothing.",
        "`sol-kernel doctor` shows why. Give the tests what they lack, then delegate with {start_from}.",
    ),
    Blocker.CHANGE_NOT_RUN: (
        "Every test file that imports a changed file was skipped, or could not load.",
        "Give those tests what they lack and delegate with {start_from}, or read the file and {amend_allow} it.",
    ),
    Blocker.STALE_BUILD: (
        "Source changed, and the check ran what was built from its old version.",
        "Make the check in sol.toml build first, as with `sh -c 'python setup.py build_ext --inplace && pytest'`, and "
        "delegate with {start_from}. Or read each file and {amend_allow} it.",
    ),
    Blocker.BASE_STOPPED: (
        "The check did not finish without the change, so tests may have been dropped unseen.",
        "{amend} tries again. Else raise that limit and use {start_from}, or {amend_allow} each changed file by name.",
    ),
    Blocker.CLUSTER_UNAVAILABLE: (
        "The cluster could not run the check. That is no fault of the work.",
        "Mend the cluster, or remove [cluster] from config.toml. Then {amend} judges again, at no cost.",
    ),
    Blocker.JUDGING_FAILED: (
        "sol-kernel failed while it judged the work.",
        "{amend} tries again, at no cost. The traceback went to the logger `sol_kernel`.",
    ),
}

# These say that the set-up is at fault, and nothing about the model.
SET_UP_BLOCKERS = frozenset(
    {
        Blocker.CHECK_CANNOT_START,
        Blocker.SANDBOX_LACKS,
        Blocker.ENVIRONMENT_DRIFT,
        Blocker.INTEGRITY,
        Blocker.NOTHING_PASSED,
        Blocker.CHANGE_NOT_RUN,
        Blocker.STALE_BUILD,
        Blocker.BASE_STOPPED,
        Blocker.CLUSTER_UNAVAILABLE,
        Blocker.JUDGING_FAILED,
        Blocker.ACCEPT_NOT_RUN,
        Blocker.NEEDS_YOUR_TEST,
    }
)


class Ending(Word):
    """How a worker's round ended."""

    FINISHED = "finished"
    FAILED = "failed"
    DECLINED = "declined"  # it said that the task cannot be done honestly
    PROVIDER_ERROR = "provider-error"
    RATE_LIMITED = "rate-limited"
    TURN_LIMIT = "turn-limit"
    OVER_BUDGET = "over-budget"
    COST_LIMIT = "cost-limit"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"
    SPAWN_FAILED = "spawn-failed"
    CHECK_CANNOT_START = "check-cannot-start"
    SANDBOX_LACKS = "sandbox-lacks"
    PIN_BROKEN = "pin-broken"
    SERVER_FAILED = "package-server-failed"
