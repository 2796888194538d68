"""Applies a patch file to a stored tree. No file outside the store is written."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.fence import Fence, listed
from sol_kernel.base.refusal import Refusal
from sol_kernel.workspace.objects import SUBMODULE, Entry, stays_in_the_tree
from sol_kernel.workspace.patch_text import folders_to_strip, read_patches, renames_in
from sol_kernel.workspace.store import GitFailed, Store, output_of, split_names


def apply_patch(store: Store, tree: str, file: Path, *, subfolder: str, onto: str) -> str:
    """Return the tree with the patch. Raises a Refusal that names the cause if it does not apply.

    `subfolder` is the project's path in its repository, as git's prefix, or empty. `onto` names the tree in a refusal.
    """
    patches = read_patches(file)
    with tempfile.TemporaryDirectory(dir=store.path, prefix="tmp_") as scratch:
        applier = _Applier(store=store, index=Path(scratch) / "index", file=file, subfolder=subfolder, onto=onto)
        for patch in patches:
            tree = applier.apply(tree, patch)
    return tree


@dataclass(frozen=True, kw_only=True)
class _Applier:
    store: Store
    index: Path
    file: Path
    subfolder: str
    onto: str

    def apply(self, tree: str, patch: bytes) -> str:
        strip = folders_to_strip(patch, lambda path: self.store.lookup(tree, path) is not None)
        try:
            paths = self._paths(patch, strip)
        except GitFailed as failure:
            raise self._refusal("is damaged", "Make it again.", [str(failure)]) from None
        renames = renames_in(patch)
        if unfit := [path for path in (*paths, *renames.values()) if not stays_in_the_tree(path)]:
            raise self._refusal("has a path that leaves the tree, or lies in .git", "Take that file out of it.", unfit)
        if self._is_from_the_top(tree, paths):
            if outside := [path for path in paths if not path.startswith(self.subfolder)]:
                remedy = "Make it in the project's folder, with `git diff --relative`."
                raise self._refusal("changes files outside the project's folder", remedy, outside)
            strip += self.subfolder.count("/")
            paths = self._paths(patch, strip)
            renames = {self._inside(new): self._inside(old) for new, old in renames.items()}

        try:
            patched = self._git_apply(tree, patch, strip)
        except GitFailed as failure:
            try:
                patched = self._across_line_endings(
                    tree, patch, strip, {path: renames.get(path, path) for path in paths}
                )
            except GitFailed:
                raise self._misfit(tree, patch, strip, failure) from None
        changes = self.store.changes(tree, patched)
        if submodules := [path for path, _, new in changes if new and new.mode == SUBMODULE]:
            raise self._refusal("sets the commit of a submodule", "Judge its branch instead.", submodules)
        return patched

    def _inside(self, path: str) -> str:
        return path.removeprefix(self.subfolder)

    def _is_from_the_top(self, tree: str, paths: Iterable[str]) -> bool:
        """Whether its paths start at the top of the repository, as git writes them even from a subfolder."""
        if not self.subfolder:
            return False
        in_subfolder = [path for path in paths if path.startswith(self.subfolder)]
        if any(self.store.lookup(tree, self._inside(path)) for path in in_subfolder):
            return True
        has_a_namesake = self.store.lookup(tree, self.subfolder.rstrip("/")) is not None
        return bool(in_subfolder) and not has_a_namesake

    def _paths(self, patch: bytes, strip: int) -> list[str]:
        """The files that the patch writes or deletes. Raises GitFailed if it cannot be parsed."""
        rows = split_names(output_of(self.store.start("apply", f"-p{strip}", "--numstat", "-z"), patch))
        return [row.split("\t", 2)[2] for row in rows]  # after the counts of added and of removed lines

    def _git_apply(self, tree: str, patch: bytes, strip: int, *flags: str) -> str:
        """Raises GitFailed if it does not apply."""
        self.store.git("read-tree", tree, index=self.index)
        applying = self.store.start("apply", "--cached", "--whitespace=nowarn", f"-p{strip}", *flags, index=self.index)
        output_of(applying, patch)
        return self.store.git("write-tree", index=self.index).decode().strip()

    def _across_line_endings(self, tree: str, patch: bytes, strip: int, sources: dict[str, str]) -> str:
        """Apply it with LF on both sides, and give files that had CRLF their endings back.

        `sources` has each file that the patch writes, and the file that it starts from.
        """
        with_crlf = {source for source in sources.values() if _has_only_crlf(self.store.contents(tree, source))}
        as_lf = self._replaced(tree, with_crlf, old=b"\r\n", new=b"\n")
        patched = self._git_apply(as_lf, patch.replace(b"\r\n", b"\n"), strip)
        written = {path for path, source in sources.items() if source in with_crlf}
        return self._replaced(patched, written | with_crlf, old=b"\n", new=b"\r\n")

    def _replaced(self, tree: str, paths: Iterable[str], *, old: bytes, new: bytes) -> str:
        edits = {}
        for path in paths:
            entry = self.store.lookup(tree, path)
            data = self.store.contents(tree, path)
            if entry and data:
                edits[path] = Entry(entry.mode, self.store.put(data.replace(old, new)))
        return self.store.edit(tree, edits)

    def _misfit(self, tree: str, patch: bytes, strip: int, failure: GitFailed) -> Refusal:
        cause = f"does not apply to {self.onto}"
        with suppress(GitFailed):
            self._git_apply(tree, patch, strip, "--reverse")
            cause += ", where it is already applied"
        return self._refusal(
            cause, Advice("Name the commit that it was made for as {base}, or make it again."), [str(failure)]
        )

    def _refusal(self, cause: str, remedy: Advice | str, details: list[str]) -> Refusal:
        fenced = Fence().around(listed("details", details))
        return Refusal(RefusalCode.BAD_INPUT, f"The patch {self.file} {cause}.", remedy, fenced)


def _has_only_crlf(data: bytes | None) -> bool:
    return data is not None and 0 < data.count(b"\r\n") == data.count(b"\n")
