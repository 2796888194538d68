"""Changes between two sets of files, for the analyses to read without running anything."""

import difflib

from sol_kernel.domain import filekinds
from sol_kernel.domain.jobs import Result, Status
from sol_kernel.domain.spec import Spec
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.identities import Identities
from sol_kernel.judge.python_files import PythonFile, Version, parsed
from sol_kernel.judge.reading.code import readable
from sol_kernel.judge.runs import CheckRuns
from sol_kernel.workspace.objects import FILE, Entry
from sol_kernel.workspace.store import Store


def changes(tmp_path_factory):
    """Makes the runs of a change. In `edits`, None removes a file. The `fixed` tests failed on the base."""
    store = Store(tmp_path_factory.mktemp("readings") / "store")
    store.create()

    def tree(start, files):
        contents = {path: text.encode() if isinstance(text, str) else text for path, text in files.items()}
        entries = {path: None if data is None else Entry(FILE, store.put(data)) for path, data in contents.items()}
        return store.edit(start, entries)

    def make(files, edits, *, task="Mend the bug.", fixed=(), output="", **options):
        base = tree(store.put(b"", "tree"), files)
        spec = Spec(task=task, owns=(".",), check="unit", **options)
        candidate = Candidate(base=base, tree=tree(base, edits), spec=spec, store=store)
        return CheckRuns(
            candidate=candidate,
            identities=Identities(candidate, None, base=Result(), work=Result()),
            run=None,
            base=Result(status=1 if fixed else 0, tests=dict.fromkeys(fixed, Status.FAILED), output=output),
            work=Result(status=0, tests=dict.fromkeys(fixed, Status.PASSED)),
            test_files=filekinds.TestFiles(extra=(), collected=(), linked=()),
        )

    yield make
    store.close()


def code_of(new, old=""):
    """The file a.py, as a list for the readings that take several."""
    matcher = difflib.SequenceMatcher(None, old.split("\n"), new.split("\n"))
    kept = {start + step + 1 for _, start, size in matcher.get_matching_blocks() for step in range(size)}
    added = frozenset(range(1, new.count("\n") + 2)) - kept
    before, after = (Version(text=text, encoding="utf-8", module=parsed(text)) for text in (old, new))
    return readable([PythonFile(path="a.py", old=before, new=after, added=added)])
