"""The commands' handlers, as a model gets them. This loads the core, so the server imports it at the first call."""

from __future__ import annotations

from pathlib import Path

from sol_kernel.api import arguments
from sol_kernel.api.episode import Episode
from sol_kernel.base import runtime
from sol_kernel.base.advice import Advice, Voice
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.fence import one_line
from sol_kernel.base.masking import Masker
from sol_kernel.base.money import dollars
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.summary import Summary
from sol_kernel.mcp.bounds import episodes_named_by, require_within_bounds, writes_files
from sol_kernel.serving.call import Call
from sol_kernel.serving.desk import Desk
from sol_kernel.serving.handlers import carry_out
from sol_kernel.serving.replies import Reply, as_json

_USUALLY_LISTED = 10
_MOST_LISTED = 50
_TASK_BYTES = 100


def desk_for(folder: Path) -> Desk:
    return Desk(folder, Voice.TOOLS, handler=_Handler().handle)


class _Handler:
    def __init__(self) -> None:
        self._writing: list[Call] = []  # a ship may wait long for its turn

    async def handle(self, call: Call) -> Reply:
        if not writes_files(call):
            return await self._handle(call)
        self._writing.append(call)
        try:
            return await self._handle(call)
        finally:
            self._writing.remove(call)

    async def _handle(self, call: Call) -> Reply:
        await runtime.offload(require_within_bounds, call)
        if call.name in ("correct", "amend"):
            self._require_no_ship_of(call.episode())
        if call.name == "episodes":
            return await runtime.offload(_episodes, call)
        return await carry_out(call)

    def _require_no_ship_of(self, episode: Episode) -> None:
        """What lands must be the work whose files were looked at when the ship was asked for."""
        if any(episode in _written_by(call) for call in self._writing):
            raise Refusal(RefusalCode.BUSY, f"{episode.id} is being written.", Advice("Call {wait} first.", episode.id))


def _written_by(call: Call) -> list[Episode]:
    try:
        return episodes_named_by(call)
    except Refusal:  # which that call is about to get
        return []


def _episodes(call: Call) -> Reply:
    """The latest episodes, and the older ones that are still open."""
    filters = {name: call[name] for name in ("model", "domain", "since", "until")}
    rows = [row for row in call.sol.corpus(**filters, here=True).rows if row.checkout]  # imported ones have none
    limit = _USUALLY_LISTED if call["limit"] is None else min(arguments.count("limit", call["limit"]), _MOST_LISTED)
    shown = rows[::-1][:limit]
    if call["limit"] is None:
        shown += [row for row in rows[::-1][limit:] if not row.outcome][: _MOST_LISTED - limit]
    still_open = [row for row in rows if not row.outcome]
    masker = Masker()
    lines = [f"Episodes: {len(rows)}, of which {len(still_open)} open."]
    lines += [_line(row, masker) for row in shown]
    if len(shown) < len(rows):
        lines.append(f"[... {len(rows) - len(shown)} older; `limit` lists up to {_MOST_LISTED}, and `until` the rest]")
    fields = ("id", "stage", "outcome", "undone", "grade", "blockers", "origin", "model", "cost", "opened_at")
    listed = [{name: getattr(row, name) for name in fields} for row in shown]
    return Reply(
        text="\n".join(lines), facts=as_json({"episodes": listed, "total": len(rows), "open": len(still_open)})
    )


def _line(row: Summary, masker: Masker) -> str:
    state = "undone" if row.undone else row.outcome or row.stage
    about = ", ".join(filter(None, [state, row.grade, row.model, dollars(row.cost)]))
    return f"{row.id}: {about}: {one_line(masker.mask(row.task or ''), _TASK_BYTES)}"
