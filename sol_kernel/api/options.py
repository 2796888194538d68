"""The parts that a command is made of, and the options of a task.

To give `delegate` an option, add a row to TASK_OPTIONS and a field to `Spec`. A test then asks for its static type,
in `arguments.Options`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, Flag, auto


class Kind(Enum):
    """What a value is. That decides how it is parsed, checked and completed."""

    SWITCH = auto()  # a flag that takes no value
    TEXT = auto()
    TEXTS = auto()
    PROSE = auto()  # a task, a question or a correction; in a terminal, it may come on stdin
    LABEL = auto()  # a word whose letter case does not matter
    NUMBER = auto()
    COUNT = auto()  # a whole number
    PATHS = auto()  # files, folders or globs, from the checkout's root
    TESTS = auto()  # test ids, which begin with such a path
    FILE = auto()  # one path, from the current folder
    SOURCE = auto()  # acceptance tests; in a magic, the name of a variable that holds them
    VARIABLES = auto()  # names in the user's kernel
    GRADE = auto()
    SUSPICIONS = auto()  # codes of blockers that can be waived
    CHECK = auto()
    MODEL = auto()
    EPISODE = auto()
    OUTCOME = auto()
    GROUPING = auto()
    PART = auto()  # of a packet
    PACKAGE = auto()  # a folder after `install`, and otherwise a name

    @property
    def is_list(self) -> bool:
        return self in (Kind.TEXTS, Kind.PATHS, Kind.TESTS, Kind.SUSPICIONS, Kind.VARIABLES, Kind.CHECK)


class Offered(Flag):
    """The front ends that have a command, or one of its arguments."""

    AS_MAGIC = auto()
    IN_TERMINAL = auto()
    AS_TOOL = auto()  # of the MCP server, which a model calls
    BY_HAND = AS_MAGIC | IN_TERMINAL
    WITHOUT_A_KERNEL = IN_TERMINAL | AS_TOOL
    EVERYWHERE = AS_MAGIC | IN_TERMINAL | AS_TOOL


@dataclass(frozen=True)
class Option:
    """A flag. In Python, it is the keyword argument `name`."""

    name: str
    kind: Kind
    placeholder: str | None  # stands for the value in the help
    help: str
    default: object = None
    required: bool = False
    offered: Offered = Offered.EVERYWHERE

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")


@dataclass(frozen=True)
class Positional:
    """A word that follows the command without a flag."""

    name: str
    kind: Kind
    placeholder: str | None
    help: str | None = None
    required: bool = False
    repeats: bool = False
    choices: tuple[str, ...] | None = None
    default_in_magic: str | None = None  # a magic may then leave it out, though it is required in a terminal
    offered: Offered = Offered.EVERYWHERE


@dataclass(frozen=True, kw_only=True)
class Command:
    name: str
    offered: Offered
    summary: str
    details: str = ""  # for a magic's help
    positionals: tuple[Positional, ...] = ()
    options: tuple[Option, ...] = ()

    def as_offered(self, front_end: Offered) -> Command:
        """With only the arguments that this front end has."""
        return replace(
            self,
            positionals=tuple(positional for positional in self.positionals if front_end in positional.offered),
            options=tuple(option for option in self.options if front_end in option.offered),
        )


# The parts of a spec that can be replaced after the work is done.
AMENDABLE_OPTIONS = (
    Option("owns", Kind.PATHS, "PATH", "files, folders or globs that the worker may change"),
    Option("allow", Kind.PATHS, "PATH", "protected files that this task is meant to change"),
    Option("must_pass", Kind.TESTS, "TEST", "tests that must pass; others that already failed are then tolerated"),
    Option("accept", Kind.SOURCE, "NAME", "your own tests, which no worker sees: asserts, a doctest, or a draft"),
    Option("require", Kind.GRADE, "GRADE", "the lowest grade that does not block, such as `confirmed`"),
)
WAIVE = Option("waive", Kind.SUSPICIONS, "CODE", "suspicions or rule:NAME, to clear on the record; none takes all back")
DROP = Option("drop", Kind.PATHS, "PATH", "changed files, folders or globs to take back to the base")
AMEND_OPTIONS = (*AMENDABLE_OPTIONS, WAIVE, DROP)

# The options of `delegate`. Each is a field of `Spec`.
TASK_OPTIONS = (
    *AMENDABLE_OPTIONS,
    Option("check", Kind.CHECK, "CHECK", "the checks that judge the work: names from sol.toml, or none"),
    Option("holdout", Kind.PATHS, "PATH", "test files that the check runs, and the worker cannot read"),
    Option("interfaces", Kind.TEXTS, "TEXT", "signatures that the worker must keep, such as `total(lines) -> int`"),
    Option("constraints", Kind.TEXTS, "TEXT", "rules that the worker must follow, such as `no new dependencies`"),
    Option("domain", Kind.LABEL, "WORD", "the kind of work, such as `python`; routing goes by it"),
    Option("difficulty", Kind.LABEL, "WORD", "how hard the task is, such as `easy`; routing goes by it"),
    Option("model", Kind.MODEL, "MODEL", "use this model from the allowlist, in place of routing"),
    Option("required_tool", Kind.TEXT, "TOOL", "use the installed package's agent that has this tool"),
    Option("agent", Kind.TEXT, "AGENT", "use this agent of an installed package"),
    Option("start_from", Kind.EPISODE, "ID", "build on that episode's work"),
    Option("timeout", Kind.NUMBER, "SECONDS", "the most seconds that each round may take"),
    Option("budget", Kind.NUMBER, "DOLLARS", "the most US dollars that the whole task may cost"),
)


def _among_task_options(*names: str) -> tuple[Option, ...]:
    return tuple(option for option in TASK_OPTIONS if option.name in names)


# Those that mean something for a change that is already made.
JUDGE_OPTIONS = _among_task_options(
    "owns", "allow", "must_pass", "accept", "require", "check", "holdout", "interfaces", "constraints", "domain"
)
# Those that mean something for a model that only writes tests.
DRAFT_OPTIONS = _among_task_options(
    "owns", "check", "holdout", "interfaces", "constraints", "domain", "difficulty", "model", "timeout", "budget"
)
# Those that mean something for a question.
ASK_OPTIONS = _among_task_options("model", "timeout", "budget")
# Those that mean something for the notebook's own code.
LIVE_OPTIONS = _among_task_options(
    "check", "interfaces", "constraints", "domain", "difficulty", "model", "timeout", "budget"
)
FIX_OPTIONS = (
    Option("owns", Kind.PATHS, "PATH", "more of the project's files that the worker may change"),
    *LIVE_OPTIONS,
)
