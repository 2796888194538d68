"""What a reader should see first: findings, changed assertions, changed signatures, and lines that no test ran."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from sol_kernel.base.codes import Blocker
from sol_kernel.base.wording import counted
from sol_kernel.display import markup as m
from sol_kernel.display.diff_files import FileDiff
from sol_kernel.display.diff_marks import Marks
from sol_kernel.display.diff_rows import CODE, Rows, remark_html
from sol_kernel.display.diff_statements import Excerpt, changed_assertions, changed_signatures, edits
from sol_kernel.display.diffs import WHOLE
from sol_kernel.domain.evidence import Evidence
from sol_kernel.domain.filekinds import is_code, is_test

_SEEN_AT_A_GLANCE = 40  # rows of a diff that needs no excerpts, since its marks are in sight
_MOST_UNFOLDED = 4  # excerpts of one kind
_LONGEST_EXCERPT = 30  # lines of a side
_LARGEST_SEARCHED = 1_000_000  # characters of one file's diff


class Attention:
    def __init__(self, evidence: Evidence, files: Sequence[FileDiff], marks: Mapping[str, Marks]) -> None:
        self._judgement = evidence.judgement
        self._files = files
        self._marks = marks
        extra_tests = evidence.record.opened.terms.tests
        old_files = [file for file in files if file.status != "new" and len(file.body) <= _LARGEST_SEARCHED]
        self._tests = [file for file in old_files if is_test(file.old_path, extra_tests)]
        self._sources = [file for file in old_files if is_code(file.path) and not is_test(file.old_path, extra_tests)]
        self.assertions = [excerpt for file in self._tests for excerpt in changed_assertions(file)]
        old_tests_fail = any(finding.code is Blocker.ORIGINALS_FAIL for finding in self._judgement.findings)
        self.test_edits = self._other_edits_of_tests() if old_tests_fail else []

    def _other_edits_of_tests(self) -> list[Excerpt]:
        """What a test expects may also stand in a variable, a table of cases, or a file of data."""
        shown = {line for excerpt in self.assertions for line in (*excerpt.old, *excerpt.new) if line.is_change}
        found = []
        for file in self._tests:
            is_named = Blocker.ORIGINALS_FAIL in self._marks.get(file.path, Marks()).codes
            if self.assertions and not is_named and is_code(file.path):
                continue
            others = [edit for edit in edits(file) if shown.isdisjoint([*edit.old, *edit.new])]
            replacing = [edit for edit in others if edit.old]
            # A line that was only added can change a test too, but most such lines are new tests.
            is_explained = any(excerpt.path == file.path for excerpt in self.assertions)
            if replacing or is_explained:
                found += replacing
            elif is_named or not is_code(file.path):
                found += others
        return sorted(found, key=lambda excerpt: excerpt.is_minor)

    def html(self, room: float) -> m.Html:
        """Each kind gets an equal share of the room that those before it left."""
        is_small = sum(file.body.count("\n") for file in self._files) <= _SEEN_AT_A_GLANCE
        findings = [] if is_small else list(self._marked(lambda marks: marks.findings))
        signatures = [] if is_small else self._signatures()
        untested = [] if is_small else list(self._marked(lambda marks: marks.untested))
        kinds = [
            ("Findings", "sol-findings", m.RED, findings),
            ("Old assertions that changed", "sol-assertions", m.RED, self.assertions),
            ("Edits to old tests", "sol-test-edits" if self.assertions else "sol-assertions", m.RED, self.test_edits),
            ("Signatures that changed", "sol-signatures", m.PURPLE, signatures),
            ("Lines that no test of the project ran", "sol-untested", m.AMBER, untested),
        ]
        present = [kind for kind in kinds if kind[-1]]
        parts = []
        for done, (title, name, colour, excerpts) in enumerate(present):
            body = self._excerpts(excerpts, room / (len(present) - done))
            heading = m.div(m.tag("b", title), f", in {counted(len(excerpts), 'place')}")
            look = f"border-left:3px solid {m.tint(colour, 0.8)};padding-left:8px;margin:8px 0;"
            parts.append(m.tag("div", heading, body, class_=name, style=look))
            room -= m.saved_size(parts[-1])
        return m.join([*parts, *self._remarks(only_unplaced=is_small)])

    def _signatures(self) -> list[Excerpt]:
        """Those that a caller would notice come first, and among many like edits, the one that differs."""
        found = [excerpt for file in self._sources if file.status != "deleted" for excerpt in changed_signatures(file)]
        alike = Counter(excerpt.words_changed for excerpt in found)
        return sorted(found, key=lambda excerpt: (excerpt.is_minor, alike[excerpt.words_changed]))

    def _marked(self, numbers_of: Callable[[Marks], Collection[int]]) -> Iterator[Excerpt]:
        """Each run of lines that have such a mark, after the line that leads to it."""
        for file in self._files:
            numbers = numbers_of(self._marks.get(file.path, Marks()))
            runs: list[Excerpt] = []
            for line in file.lines if numbers else ():
                if line.new is None or not (line.new in numbers or line.new + 1 in numbers):
                    continue
                if not runs or runs[-1].new[-1].new != line.new - 1:
                    runs.append(Excerpt(path=file.path, old=[], new=[]))
                runs[-1].new.append(line)
            yield from runs

    def _remarks(self, *, only_unplaced: bool) -> Iterator[m.Html]:
        marked = [file for file in self._files if self._marks.get(file.path)]
        placed = {(file.path, line.new) for file in marked for line in file.lines if line.new}
        for remark in self._judgement.review.remarks if self._judgement.review else ():
            if not only_unplaced or (remark.file, remark.line) not in placed:
                yield remark_html(remark)

    def _excerpts(self, excerpts: Sequence[Excerpt], room: float) -> m.Html:
        drawn = []
        for index, excerpt in enumerate(excerpts):
            is_first_of_its_file = index in (0, _MOST_UNFOLDED) or excerpts[index - 1].path != excerpt.path
            name = m.div(excerpt.path.replace("\n", "\\n"), style=m.FAINT) if is_first_of_its_file else m.NOTHING
            html = m.join([name, self._excerpt(excerpt, most=None if room == WHOLE else _LONGEST_EXCERPT)])
            room -= m.saved_size(html)
            if room < 0:
                break
            drawn.append(html)
        parts = [m.div(*drawn[:_MOST_UNFOLDED], style=CODE)]
        if folded := drawn[_MOST_UNFOLDED:]:
            parts.append(m.fold(f"{len(folded):,} more", m.div(*folded, style=CODE)))
        if len(drawn) < len(excerpts):
            parts.append(m.more(f"{len(excerpts) - len(drawn):,} more are not shown here"))
        return m.join(parts)

    def _excerpt(self, excerpt: Excerpt, *, most: int | None) -> m.Html:
        """Old beside new. Where the card is narrow, new goes below old."""
        old = excerpt.old[:most]
        new = excerpt.new[:most]
        rows = Rows(excerpt.path, [*old, *new], self._marks.get(excerpt.path))
        sides = [rows.side(old, new, is_old=True), rows.side(new, old, is_old=False)]
        columns = [m.div(side, style="flex:1 1 340px;min-width:0") for side in sides if side]
        cut = len(excerpt.old) + len(excerpt.new) - len(old) - len(new)
        rest = m.more(f"{cut:,} more lines are not shown here") if cut else m.NOTHING
        return m.join([m.div(*columns, style="display:flex;flex-wrap:wrap;margin-bottom:8px"), rest])
