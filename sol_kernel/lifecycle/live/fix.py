"""From an exception and its cell to a request for an episode. Nothing here spends."""

from __future__ import annotations

import asyncio
import dataclasses
import difflib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sol_kernel.base import disk, runtime
from sol_kernel.base.masking import Masker
from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.domain.live import LiveKind
from sol_kernel.domain.record import Record
from sol_kernel.domain.spec import NO_CHECK, Spec
from sol_kernel.domain.trees import Snapshot
from sol_kernel.lifecycle.live.bench import Bench
from sol_kernel.lifecycle.live.fix_reproducing import reproduced, require_it_can_run
from sol_kernel.lifecycle.live.fix_running import text_in
from sol_kernel.lifecycle.live.fix_telling import about_a_fix
from sol_kernel.lifecycle.live.placing import placed, snapshot_of
from sol_kernel.lifecycle.live.telling import about_variables
from sol_kernel.lifecycle.request import Request
from sol_kernel.lifecycle.services import Services
from sol_kernel.live.definitions import is_among
from sol_kernel.live.failure.layout import Layout, laid_out
from sol_kernel.live.failure.origin import origin_of
from sol_kernel.live.failure.plain import as_python
from sol_kernel.live.failure.reads import (
    changed_before,
    imported_names,
    is_a_variable,
    is_the_users,
    look_alikes,
    reads_of,
)
from sol_kernel.live.failure.runs import FAILURE_FILE, IMPORTS_FILE, Failure, Run
from sol_kernel.live.gather.handover import Handover, hand_over
from sol_kernel.live.inputs import Inputs
from sol_kernel.live.values.schema import names_in

_LONGEST_CELL = 200_000  # characters
_MOST_SIMILAR_FILES = 3


@dataclass(frozen=True, kw_only=True)
class Failed:
    error: BaseException
    advice: str
    cell: str  # as it was typed
    namespace: Mapping[str, object]
    owns: tuple[str, ...]  # more of the project's files
    share: bool


class Fix:
    """Making one copies the code and the values, which blocks. Raises a Refusal if the cell cannot be taken."""

    def __init__(self, services: Services, failed: Failed, inputs: Inputs) -> None:
        self._services = services
        self._failed = failed
        self._inputs = inputs
        _require_a_failure(failed)
        self._cell = as_python(failed.cell)
        self._origin = origin_of(failed.error, failed.cell, self._cell, failed.namespace)
        require_it_can_run(self._cell, self._origin)
        self._already_changed = changed_before(self._cell, self._origin.line or 0, failed.namespace)
        self._similar_files = _files_like_the_missing_one(failed.error)
        self._handover = self._hand_over()
        disk.save(inputs.root / IMPORTS_FILE, imported_names(failed.namespace))

    @property
    def identity(self) -> tuple[object, ...]:
        """The same at each Run All. The values may differ, and so may the message that quotes them."""
        origin = self._origin
        return self._cell, origin.raised, origin.line, tuple(dict.fromkeys(origin.trail))

    def _hand_over(self) -> Handover:
        """What the cell may do without is taken only if it can be: it must not stand in the way of a fix."""
        failed = self._failed
        reads = reads_of(self._cell)
        missing = failed.error.name if isinstance(failed.error, NameError) else None
        optional = [*reads.perhaps, *(look_alikes(missing, failed.namespace) if missing else ())]
        optional += [word for word in re.findall(r"\w+", failed.advice) if is_a_variable(word, failed.namespace)]
        names = list(reads.surely)
        if not optional:
            return self._gather(names)
        with suppress(Refusal):
            return self._gather([*names, *optional])
        self._gather(names)
        for name in dict.fromkeys(optional):
            with suppress(Refusal):
                self._gather([*names, name])
                names.append(name)
        return self._gather(names)

    def _gather(self, names: list[str]) -> Handover:
        namespace = self._failed.namespace
        wanted = {name: namespace[name] for name in names if is_the_users(name, namespace)}
        # A list that was typed out in an earlier cell is still data. Only a name in capitals marks a constant.
        data = [value for name, value in wanted.items() if not name.isupper()]
        disk.remove(self._inputs.values)
        return hand_over(
            wanted,
            {},
            self._inputs.values,
            checkout=self._services.checkout,
            also_source=self._cell,
            also_data=data,
            also_files=self._similar_files,
        )

    def is_answered_by(self, record: Record) -> bool:
        """Whether the kernel's helpers are still those that this episode began with, or are those that it made."""
        live = record.spec.live
        if not live:  # it was forgotten
            return True
        store = self._services.store
        texts = [store.text(tree, live.file) for tree in (live.reference, record.tree)]
        versions = [*(Layout.of(text).helpers for text in texts), *texts]
        return is_among(self._handover.source, versions)

    async def request(self, spec: Spec) -> Request:
        """Runs the cell. Raises a Refusal if it does not fail as it did in the kernel."""
        failed = self._failed
        project, files = await self._project(spec)
        text = laid_out(self._handover.source, self._cell)
        bench = await placed(
            self._services,
            self._handover,
            self._inputs,
            kind=LiveKind.FIX,
            name=type(failed.error).__name__,
            text=text,
            project=project,
        )
        bench = dataclasses.replace(bench, live=replace(bench.live, share=failed.share))
        run = await reproduced(bench, self._origin, text, self._already_changed)
        about = await runtime.offload(self._keep_and_describe, bench, run, spec)
        live = replace(bench.live, about_inputs=bench.masker.mask(about))
        owns = tuple(dict.fromkeys([live.file, *files, *failed.owns]))
        return Request(spec=replace(spec, owns=owns, live=live), inputs=self._inputs)

    async def _project(self, spec: Spec) -> tuple[Snapshot | None, list[str]]:
        """The checkout, if the work concerns it, and its files in the traceback."""
        checkout = self._services.checkout
        inside = [path.relative_to(checkout).as_posix() for path in self._origin.files if path.is_relative_to(checkout)]
        is_asked_for = bool(self._failed.owns) or spec.check not in (None, NO_CHECK)
        if not inside and not is_asked_for:
            return None, []
        project = await snapshot_of(self._services)
        store = self._services.store
        files = await runtime.offload(lambda: [path for path in inside if store.lookup(project.tree, path)])
        return (project, files) if files or is_asked_for else (None, [])

    def _keep_and_describe(self, bench: Bench, run: Run, spec: Spec) -> str:
        assert run.raised
        handover = self._handover
        values = handover.variables.values()
        columns = [repr(name) for value in values for name in names_in(value)]
        code = text_in(bench, bench.live.reference, bench.live.file)
        types = about_variables(handover, share=False)
        failure = Failure(
            raised=run.raised,
            seconds=run.seconds,
            setting=bench.setting().digest,
            public="\n".join([*columns, code, types, spec.task]),
            already_changed=tuple(self._already_changed),
            own_classes=tuple({type(value).__name__ for value in values if type(value).__module__ == "__main__"}),
        )
        disk.save(self._inputs.root / FAILURE_FILE, failure)
        return about_a_fix(
            bench,
            failure,
            variables=about_variables(handover, share=True) if self._failed.share else types,
            similar_files=[path for path in self._similar_files if os.path.normpath(path) in handover.private_files],
        )


def _require_a_failure(failed: Failed) -> None:
    if isinstance(failed.error, KeyboardInterrupt | asyncio.CancelledError):
        problem = "The cell was interrupted, which is no error to fix."
        raise bad_input(problem, "If it is too slow, put the work in a function, and have that rewritten.")
    if len(failed.cell) > _LONGEST_CELL:
        raise bad_input(f"The cell has over {_LONGEST_CELL:,} characters.", "Split it, and run the parts.")
    if Masker().find(failed.cell):
        problem = "The cell seems to hold a secret, and a worker would read it."
        raise bad_input(problem, "Keep the secret in a variable that another cell sets.")


def _files_like_the_missing_one(error: BaseException) -> list[str]:
    """The code does not name the file that it meant, so the sandbox would lack that one too."""
    if not isinstance(error, FileNotFoundError) or not isinstance(error.filename, str | Path):
        return []
    folder, name = os.path.split(error.filename)
    try:
        beside = os.listdir(folder or ".")
    except OSError:
        return []
    return [os.path.join(folder, one) for one in difflib.get_close_matches(name, beside, n=_MOST_SIMILAR_FILES)]
