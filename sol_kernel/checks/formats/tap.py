"""Reads the Test Anything Protocol, versions 12 to 14, from among whatever else a check printed."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from sol_kernel.checks.outcomes import CUT_SHORT, MAX_TESTS, TOO_MANY, Reading, Sources, worst
from sol_kernel.domain.jobs import Status

_LINE = re.compile(
    r"^(?P<indent> *+)(?:"
    r"(?P<point>(?:not )?ok)(?: ++(?P<number>\d{1,9})\b)?(?P<rest>[ \t].*)?"
    r"|1\.\.(?P<plan>\d{1,9})[ \t]*+(?:#.*)?"
    r"|TAP version (?P<version>\d+)[ \t]*+"
    r"|(?P<bail>(?i:Bail out!)).*"
    r"|# (?P<comment>.*)"
    r"|(?P<yaml>---|\.\.\.|tapCaught: .*)"
    r"|(?P<file>\S++) \.{2,}+(?: (?P<verdict>.*))?"  # prove's, before the lines of each file
    r"|(?P<dubious>Dubious, test returned|No subtests run).*"  # prove's too
    r")$",
    re.MULTILINE,
)
_DIRECTIVE = re.compile(r"(?:^|(?<=\s))#\s*+(?:(skip)|(todo)\b|time=)", re.IGNORECASE)
_BATS_TIME = re.compile(r" (?:in \d+(?:ms|sec)|# timeout after \d+s)$")
_BATS_TEST = re.compile(r"""^[ \t]*+@test +(["'])(.*)\1""", re.MULTILINE)
_PROVE_SUMMARY = re.compile(r"^Files=\d+, Tests=\d+", re.MULTILINE)
_TAPE_SUMMARY = re.compile(r"^# tests \d+\n# pass  \d+$", re.MULTILINE)
# What libraries call an assertion that has no name. It tells none apart, and often changes with the result.
_UNNAMED = re.compile(r"$|\(unnamed |should (?:not )?(?:be|throw|match|contain|have)\b|expect(?:ed)? ")
_SUBTEST = "Subtest"
_DEEPEST = 50
_WRONG_COUNT = "a TAP plan does not match the number of its tests"


@dataclass(kw_only=True)
class _Point:
    title: str
    number: int
    status: Status
    group: str | None  # the comment above it, which is tape's name for a test
    children: list[_Point]
    is_subtest: bool
    is_exception: bool = False  # it stands for something thrown, and is gone once that is fixed


@dataclass(kw_only=True)
class _Level:
    """The document, or a subtest in it."""

    indent: int
    points: list[_Point] = field(default_factory=list)
    plan: int | None = None
    announced: bool = False  # its next point is a subtest

    @property
    def keeps_its_plan(self) -> bool:
        return self.plan == len(self.points)


@dataclass(kw_only=True)
class _Document:
    file: str | None = None  # known only under prove
    has_version: bool = False
    levels: list[_Level] = field(default_factory=lambda: [_Level(indent=0)])
    group: str | None = None
    file_status: Status | None = None  # by prove's own words
    bailed: bool = False

    @property
    def top(self) -> _Level:
        return self.levels[0]

    def level_at(self, indent: int) -> tuple[_Level, _Level | None]:
        """The level that a line with this indent belongs to, and the subtest that the line leaves."""
        left = None
        while self.levels[-1].indent > indent:
            left = self.levels.pop()
        if self.levels[-1].indent < indent and len(self.levels) < _DEEPEST:
            self.levels.append(_Level(indent=indent))
        return self.levels[-1], left


def read(output: str, sources: Sources) -> Reading:
    parser = _Parser(sources, under_prove=bool(_PROVE_SUMMARY.search(output)))
    entries = 0
    is_over_limit = False
    for line in _LINE.finditer(output):
        is_over_limit = entries > MAX_TESTS
        if is_over_limit:
            break
        parser.take(line)
        if line["point"] or line["version"] or line["plan"]:
            entries += 1
    writer = _Writer(sources, by_comments=bool(_TAPE_SUMMARY.search(output)))
    for document in parser.documents:
        writer.add(document)
    if is_over_limit and writer.reading.outcomes:
        return Reading(problem=TOO_MANY)
    return writer.reading


class _Parser:
    def __init__(self, sources: Sources, *, under_prove: bool) -> None:
        self.documents = [_Document()]
        self._under_prove = under_prove
        self._sources = sources
        self._last: _Point | None = None  # the point on the line before, which a block of YAML may describe
        self._yaml_indent: int | None = None

    def take(self, line: re.Match[str]) -> None:
        indent = len(line["indent"])
        if self._is_yaml(line, indent):
            return
        self._last = None
        document = self.documents[-1]
        if line["point"]:
            self._point(line, indent)
        elif line["plan"]:
            self._plan(int(line["plan"]), indent)
        elif line["bail"]:
            document.bailed = True
        elif line["comment"] is not None:
            self._comment(line["comment"].strip(), indent)
        elif line["dubious"] and document.file:
            document.file_status = Status.UNLOADABLE
        elif line["version"] and not indent:
            if not document.file:
                self.documents.append(_Document(has_version=True))
        elif line["file"] and not indent and self._under_prove:
            self._file(line["file"], line["verdict"] or "")

    def _is_yaml(self, line: re.Match[str], indent: int) -> bool:
        if self._yaml_indent is None:
            if line["yaml"] == "---" and indent and self._last:
                self._yaml_indent = indent
            return self._yaml_indent is not None
        if indent < self._yaml_indent:  # the block was never closed
            self._yaml_indent = None
            return False
        if indent == self._yaml_indent and line["yaml"] == "...":
            self._yaml_indent = None
        elif indent == self._yaml_indent and line["yaml"] and self._last:
            self._last.is_exception = True
        return True

    def _file(self, printed: str, verdict: str) -> None:
        if file := self._sources.find(printed):
            document = _Document(file=file)
            if verdict.startswith("skipped"):
                document.file_status = Status.FILE_SKIPPED
            elif verdict.partition(" ")[0] == "ok":
                document.file_status = Status.PASSED
            self.documents.append(document)

    def _comment(self, comment: str, indent: int) -> None:
        document = self.documents[-1]
        if comment.partition(":")[0] == _SUBTEST:
            if indent == document.levels[-1].indent:
                document.levels[-1].announced = True
        elif not indent:
            document.group = comment

    def _plan(self, count: int, indent: int) -> None:
        document = self.documents[-1]
        # Without a version line, numbered points right before a plan are its own, and other lines are not.
        is_stray = not document.has_version and not any(point.number for point in document.top.points)
        starts_anew = document.top.plan is not None or (is_stray and len(document.top.points) != count)
        if not indent and starts_anew and not document.file:
            document = _Document()
            self.documents.append(document)
        level, _ = document.level_at(indent)
        level.plan = count

    def _point(self, line: re.Match[str], indent: int) -> None:
        document = self.documents[-1]
        number = int(line["number"] or 0)
        if document.file and line[0].strip() == "ok" and (document.top.keeps_its_plan or not document.top.points):
            document.file_status = document.file_status or Status.PASSED
            return
        if document.top.keeps_its_plan and not document.file:
            if number == 1 and any(point.number for point in document.top.points):
                document = _Document()
                self.documents.append(document)
            elif not number and not indent:
                return  # the document is over, and this is some other program's "ok"
        level, inner = document.level_at(indent)
        title, status = _title_and_status(line["rest"] or "", passed=line["point"] == "ok")
        if inner and status is Status.PASSED and inner.plan is not None and not inner.keeps_its_plan:
            status = Status.FAILED
        self._last = _Point(
            title=title,
            number=number,
            status=status,
            group=document.group,
            children=inner.points if inner else [],
            is_subtest=level.announced or inner is not None,
        )
        level.announced = False
        level.points.append(self._last)


def _title_and_status(rest: str, *, passed: bool) -> tuple[str, Status]:
    status = Status.PASSED if passed else Status.FAILED
    if directive := _DIRECTIVE.search(rest):
        rest = rest[: directive.start()]
        if directive[2] and not passed:
            status = Status.XFAILED
        elif directive[1] or directive[2]:  # a todo that is "ok" may never have run
            status = Status.SKIPPED
    title = rest.strip().removeprefix("- ").removesuffix(" {")
    return re.sub(r"\\([\\#])", r"\1", "" if title == "-" else title).strip(), status


class _Writer:
    """Gives the points of whole documents their ids."""

    def __init__(self, sources: Sources, *, by_comments: bool) -> None:
        self.reading = Reading()
        self._sources = sources
        self._by_comments = by_comments

    def add(self, document: _Document) -> None:
        top = document.top
        if not (document.has_version or top.plan is not None or document.file_status or document.file):
            return  # lines that only look like TAP
        numbered = [point for point in top.points if point.number]
        if numbered and len(numbered) == top.plan:
            top.points = numbered  # the others are a test's own "ok"
        if self._by_comments and document.has_version:
            self._add_groups(top.points)
        else:
            for position, point in enumerate(top.points, 1):
                self._add_point(point, position, document.file)

        if document.bailed:
            self.reading.problem = CUT_SHORT
        if document.file:
            self._add_file(document.file, document)
        elif top.plan is None:
            self.reading.problem = CUT_SHORT
        elif not top.keeps_its_plan and (top.points or document.has_version):
            self.reading.problem = self.reading.problem or _WRONG_COUNT

    def _add_file(self, file: str, document: _Document) -> None:
        top = document.top
        if not top.points:
            if document.file_status:
                self.reading.add_file(file, document.file_status)
            return
        has_failures = any(point.status.failing for point in top.points)
        if not top.keeps_its_plan or (document.file_status is Status.UNLOADABLE and not has_failures):
            self.reading.add_file(file, Status.UNLOADABLE)

    def _add_groups(self, points: list[_Point]) -> None:
        """tape prints a point for each assertion, and the name of their test in a comment above them."""
        groups: dict[str, list[Status]] = {}
        for point in points:
            groups.setdefault((point.group or point.title).removeprefix("TODO "), []).append(point.status)
        for title, statuses in groups.items():
            ran = [status for status in statuses if not status.skipped]
            self.reading.add(None, title, worst(*(ran or statuses)))

    def _add_point(self, point: _Point, position: int, file: str | None) -> None:
        own_file = None if file or not point.is_subtest else self._sources.find(point.title)
        if not own_file:
            title = point.title or f"test {position}"
            if not file and (in_bats := self._bats_file(_BATS_TIME.sub("", title))):
                file = in_bats
                title = _BATS_TIME.sub("", title)
            for name, status in _flattened(point, title):
                self.reading.add(file, name, status)
            return
        # node-tap makes a subtest of each file.
        tests = [child for child in point.children if not child.is_exception]
        for child_position, child in enumerate(tests, 1):
            self._add_point(child, child_position, own_file)
        if point.status.failing and not any(child.status.failing for child in tests):
            self.reading.add_file(own_file, Status.UNLOADABLE)
        elif not tests:
            self.reading.add_file(own_file, Status.FILE_SKIPPED if point.status.skipped else point.status)

    def _bats_file(self, title: str) -> str | None:
        """bats runs its files in order, so namesakes are handed out in that order."""
        files = self._bats_tests.get(title)
        if not files:
            return None
        files.append(files.pop(0))
        return files[-1]

    @functools.cached_property
    def _bats_tests(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = {}
        for path in sorted(path for path in self._sources.paths if path.endswith(".bats")):
            for _, title in _BATS_TEST.findall(self._sources.text(path)):
                files.setdefault(title, []).append(path)
        return files


def _flattened(point: _Point, title: str) -> Iterator[tuple[str, Status]]:
    """The point and the tests in it. An assertion without a name of its own counts only towards its test."""
    status = point.status
    is_excused = status.skipped
    for child in point.children:
        if child.status.failing and not is_excused:
            status = Status.FAILED
        if child.is_subtest or not (child.is_exception or _UNNAMED.match(child.title)):
            for name, inner in _flattened(child, f"{title} > {child.title}"):
                yield name, Status.XFAILED if is_excused and inner.failing else inner
    yield title, status
