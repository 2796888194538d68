"""Trees of files in the private store, as episodes record them."""

from __future__ import annotations

import stat

from sol_kernel.base.codes import Word
from sol_kernel.base.value import Value

EMPTY = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"  # git's id for the tree that holds nothing
REVIEW_PAGE_MARK = '<meta name="generator" content="sol-kernel review">'
# A page that has one of these is left out of snapshots. Release 0.1.0 wrote the second.
REVIEW_PAGE_MARKS = (REVIEW_PAGE_MARK, "<title>sol-kernel review</title>")


class LeftOut(Word):
    """Why a file is not in a snapshot. Ledgers store these codes, so they cannot be reworded."""

    DRIVER = "drives the work"
    UNREADABLE = "unreadable"
    CREDENTIALS = "untracked and looks like credentials"
    SECRET_IN_OUTPUT = "ignored and seems to hold a secret"
    LOCAL_SETTINGS = "ignored and looks like local settings"
    TOO_MUCH_OUTPUT = "build output past the limit"


class OutputKind(Word):
    BINARY = "binary"  # a native library or extension
    PACKAGE = "package"  # what a package.json points at
    GENERATED = "generated"


class Output(Value, frozen=True, kw_only=True):
    """An ignored file, or a folder of them, that is built as one."""

    path: str
    kind: OutputKind
    made_from: tuple[str, ...] = ()  # the names of the sources that it mentions, without their folders


class FoundOutput(Value, frozen=True, kw_only=True):
    """The build output that a checkout has beside its tree."""

    tree: str  # the checkout's, at that time
    outputs: tuple[Output, ...] = ()
    files: tuple[str, ...] = ()


class Snapshot(Value, frozen=True, kw_only=True):
    tree: str
    left_out: dict[str, str] = {}  # by path: a LeftOut, or words on the size limit that the file passed
    installed: tuple[str, ...] = ()  # folders of installed dependencies
    built: FoundOutput | None = None
    is_of_the_checkout: bool = True  # else it is the base of a judged ref, which anyone may have written

    @property
    def omissions(self) -> list[str]:
        """What was left out that the user may not expect."""
        return [f"{path} ({why})" for path, why in self.left_out.items() if why != LeftOut.DRIVER]


class Capture(Value, frozen=True, kw_only=True):
    tree: str
    ignored: tuple[str, ...] = ()  # new files that are not part of the result
    too_large: str | None = None  # the limit that was passed


class Attributes(Value, frozen=True, kw_only=True):
    mode: int  # with the kind of file, where that is known
    owner: int | None = None
    group: int | None = None
    extended: dict[str, bytes] = {}  # access control lists among them

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


Standing = dict[str, Attributes]  # by path: the files and folders that a write touches, as they stood before it
