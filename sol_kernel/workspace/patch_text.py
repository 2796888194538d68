"""Reads a patch file as people really save it, and works out what git must be told to apply it."""

from __future__ import annotations

import codecs
import os
import re
import stat
from collections.abc import Callable
from pathlib import Path

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal, bad_input

MAX_BYTES = 64 << 20
_NO_FILE = "/dev/null"
_OWN_STREAMS = ("/dev/stdin", "/dev/fd/", "/proc/self/fd/")  # as in `--patch -` and `--patch <(git diff)`

_MAIL_START = re.compile(rb"(?m)^(?=From [0-9a-f]{40,64} Mon Sep 17 00:00:00 2001$)")
_FIRST_GIT_HEADER = re.compile(rb"(?m)^diff --git ")
_END_OF_MESSAGE = re.compile(rb"(?m)^---$")
_HEADER = re.compile(rb"(?m)^(?:diff --git |\+\+\+ ).*")
_NAMES = re.compile(rb'(?m)^--- "?([^\t\n"]++).*\n\+\+\+ "?([^\t\n"]++).*\n@@ ')
_GIT_PREFIX = re.compile(rb'(?m)^(?:diff --git "?(\w)/.* "?(?!\1)\w/|(?:--- "?a|\+\+\+ "?b)/)')
_RENAME = re.compile(rb"(?m)^(?:rename|copy) from (.+)\n(?:rename|copy) to (.+)")
_BINARY_WITHOUT_BYTES = re.compile(rb"(?m)^Binary files .* differ$")


def read_patches(file: Path) -> list[bytes]:
    """The file's patches, in order: one, or one for each commit of a series. Raises a Refusal if it has none."""
    data = _bytes_of(file)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell redirects
        data = data.decode("utf-16", "replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    # The lines of a file may end in CRLF. Git's own lines do so only if the whole patch was converted.
    first_header = _HEADER.search(data)
    if first_header and first_header[0].endswith(b"\r"):
        data = data.replace(b"\r\n", b"\n")
    if not data.endswith(b"\n"):
        data += b"\n"
    patches = [patch for patch in map(_without_message, _MAIL_START.split(data)) if _HEADER.search(patch)]
    if any(map(_BINARY_WITHOUT_BYTES.search, patches)):
        raise bad_input(f"The patch {file} changes a binary file, and lacks its bytes.", "Use `git diff --binary`.")
    if not patches:
        problem = f"The patch {file} holds no diff." if data.strip() else f"The patch {file} is empty."
        raise bad_input(problem, "Give the output of `git diff`, `git format-patch` or `diff -u`.")
    return patches


def _bytes_of(file: Path) -> bytes:
    try:
        mode = file.stat().st_mode
        # A pipe with a name of its own may never get a writer.
        is_piped_in = stat.S_ISFIFO(mode) and str(file).startswith(_OWN_STREAMS)
        if not (stat.S_ISREG(mode) or is_piped_in):
            raise bad_input(f"The patch {file} is not a file.", "Name the file that holds it.")
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise bad_input(f"The patch {file} cannot be read: {error.strerror}.", "Check its path.") from None
    if len(data) > MAX_BYTES:
        raise Refusal(RefusalCode.TOO_LARGE, f"The patch {file} is over the limit of {MAX_BYTES:,} bytes.", "Split it.")
    return data


def _without_message(patch: bytes) -> bytes:
    """A commit's message may quote a diff, which is no part of its change."""
    if not _MAIL_START.match(patch):
        return patch
    end = _END_OF_MESSAGE.search(patch)
    diff = _FIRST_GIT_HEADER.search(patch, end.end() if end else 0) or _FIRST_GIT_HEADER.search(patch)
    return patch[diff.start() :] if diff else b""


def folders_to_strip(patch: bytes, exists: Callable[[str], bool]) -> int:
    """1 if the patch's names start with a folder that only tells its two sides apart, such as `a/`; else 0."""
    if _GIT_PREFIX.search(patch):
        return 1
    for pair in _NAMES.findall(patch):
        old, new = map(os.fsdecode, pair)
        if new.startswith("./"):
            return 1
        if _NO_FILE in (old, new) or "/" not in old or "/" not in new or exists(new):
            continue
        if old.partition("/")[0] != new.partition("/")[0]:
            return 1
    return 0


def renames_in(patch: bytes) -> dict[str, str]:
    """Each renamed or copied file's new path, and its old one."""
    return {os.fsdecode(new): os.fsdecode(old) for old, new in _RENAME.findall(patch)}
