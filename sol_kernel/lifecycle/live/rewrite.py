"""From a function and its inputs to a request for an episode. Nothing here spends."""

from __future__ import annotations

import dataclasses
import functools
import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from sol_kernel.base import disk, runtime
from sol_kernel.base.advice import Advice
from sol_kernel.base.refusal import bad_input
from sol_kernel.domain.live import CELL_FILE, LiveKind
from sol_kernel.domain.record import Record
from sol_kernel.domain.spec import Spec
from sol_kernel.lifecycle.live.bench import Bench
from sol_kernel.lifecycle.live.calling import Caller
from sol_kernel.lifecycle.live.comparison import timed_cases
from sol_kernel.lifecycle.live.placing import placed, snapshot_of
from sol_kernel.lifecycle.live.reference import reference_of
from sol_kernel.lifecycle.live.telling import about_a_rewrite
from sol_kernel.lifecycle.request import Request
from sol_kernel.lifecycle.services import Services
from sol_kernel.live.cases import CASES_FILE, Call, Cases, methods_of, with_derived
from sol_kernel.live.definitions import is_among
from sol_kernel.live.gather.handover import hand_over
from sol_kernel.live.gather.moving import moved
from sol_kernel.live.inputs import Inputs
from sol_kernel.live.speed import FINEST_SECONDS
from sol_kernel.live.values.schema import is_table, names_in
from sol_kernel.workspace.store import Store

_QUOTED_NAME = re.compile(r"""["'](\w[\w ]{0,60})["']|(\w+)""")


@dataclass(frozen=True, kw_only=True)
class Wanted:
    code: Callable[..., Any]
    name: str
    calls: Sequence[Call]
    faster: float | None
    to: str | None  # a path in the checkout
    share: bool
    tolerance: float


class Rewrite:
    """Making one copies the code and the values, which blocks. The user may change them afterwards."""

    def __init__(self, services: Services, wanted: Wanted, inputs: Inputs) -> None:
        self._services = services
        self._wanted = wanted
        self._inputs = inputs
        by_case = with_derived(wanted.calls, wanted.code)
        self._cases = tuple(by_case)
        values = {case.key: value for case, value in by_case.items()}
        self._handover = hand_over({wanted.name: wanted.code}, values, inputs.values, checkout=services.checkout)

    def is_answered_by(self, record: Record) -> bool:
        """Whether the kernel's code is still the one that this episode began with, or is the one that it made."""
        live = record.spec.live
        if not live:  # it was forgotten
            return True
        store = self._services.store
        versions = [store.text(tree, live.file) for tree in (live.reference, record.tree)]
        return is_among(self._handover.source, versions)

    async def request(self, spec: Spec) -> Request:
        """Runs the old code. Raises a Refusal if it cannot serve as the reference."""
        wanted = self._wanted
        bench, module = await self._place()
        about = await runtime.offload(
            about_a_rewrite,
            self._handover,
            wanted.calls,
            file=bench.live.file,
            faster=wanted.faster,
            share=wanted.share,
        )
        live = replace(
            bench.live,
            about_inputs=bench.masker.mask(about),
            share=wanted.share,
            faster=wanted.faster,
            tolerance=wanted.tolerance,
        )
        caller = Caller(dataclasses.replace(bench, live=live), await runtime.offload(self._write_cases, module))
        reference = await reference_of(caller)
        if wanted.faster:
            seconds = sum(reference.seconds[case.key] for case in await runtime.offload(timed_cases, caller, reference))
            if seconds < wanted.faster * FINEST_SECONDS:
                problem = (
                    f"The old code takes {seconds * 1000:.2g} ms, too little to show {wanted.faster:g} times less."
                )
                raise bad_input(problem, Advice("Give a larger input, or leave {faster} out."))
        return Request(spec=replace(spec, owns=(live.file,), live=live), inputs=self._inputs)

    async def _place(self) -> tuple[Bench, str]:
        """The bench, and the name of the code's module."""
        services = self._services
        handover = self._handover
        to = self._wanted.to
        place = functools.partial(placed, services, handover, self._inputs, kind=LiveKind.REWRITE, name=handover.name)
        if not to:
            return await place(text=handover.source), CELL_FILE.removesuffix(".py")
        project = await snapshot_of(services)
        root, module = await runtime.offload(_module_of, services.store, project.tree, to)
        existing = await runtime.offload(services.store.contents, project.tree, to)
        if existing is None and (services.checkout / to).exists():
            raise bad_input(f"{to!r} is not a file that git would list, so no worker sees it.", "Name another.")
        text = None if existing is None else _decoded(existing, to)
        if text is None or handover.origin != services.checkout / to:
            text = await runtime.offload(moved, handover, text, module_name=module)
        bench = await place(text=text, project=project, file=to)
        import_path = tuple(dict.fromkeys([*bench.live.import_path, root]))
        return dataclasses.replace(bench, live=replace(bench.live, import_path=import_path)), module

    def _write_cases(self, module: str) -> Cases:
        wanted = self._wanted
        variables = self._handover.variables
        values = [*(value for call in wanted.calls for value in call.values), *variables.values()]
        in_the_code = {quoted or word for quoted, word in _QUOTED_NAME.findall(self._handover.source)}
        methods, never_called = methods_of(wanted.code, wanted.calls)
        cases = Cases(
            cases=self._cases,
            module=module,
            libraries=tuple({type(value).__module__ for value in values}),
            public_names=tuple(in_the_code.union(*map(names_in, values))),
            tables=tuple(name for name, value in variables.items() if is_table(value)),
            methods=methods,
            never_called=never_called,
        )
        disk.save(self._inputs.root / CASES_FILE, cases)
        return cases


def _decoded(content: bytes, path: str) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise bad_input(f"{path!r} is not in UTF-8.", "Save it as that, or name another file.") from None


def _module_of(store: Store, tree: str, path: str) -> tuple[str, str]:
    """The folder that a file is imported from, and its module's name."""
    folders = disk.folders_above(path)
    packages = [folder for folder in folders if store.lookup(tree, f"{folder}/__init__.py")]
    root = posixpath.dirname(packages[-1] if packages else path)
    parts = path.removeprefix(f"{root}/").removesuffix(".py").removesuffix("/__init__").split("/")
    return root or ".", ".".join(parts)
