"""Reads the host's transcripts: files with one JSON object a line, which may be growing."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sol_kernel.workers.protocol import EFFORTS


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    entries: list[dict[str, Any]]
    end: int  # the offset to read on from


def read_from(transcript: Path, offset: int) -> Excerpt:
    """Returns the whole lines after `offset`. One that is no JSON object is passed over."""
    entries = []
    with suppress(FileNotFoundError), transcript.open("rb") as file:
        file.seek(offset)
        for line in file:
            if not line.endswith(b"\n"):  # it is still being written
                break
            offset += len(line)
            with suppress(ValueError):
                entry = json.loads(line)
                if isinstance(entry, dict):
                    entries.append(entry)
    return Excerpt(entries=entries, end=offset)


def last_effort(transcript: Path) -> str | None:
    """Returns the thinking level that was set last, or None if it cannot be read."""
    with suppress(ValueError), transcript.open("rb") as file:
        levels = [json.loads(line).get("thinkingLevel") for line in file if b'"thinking_level_change"' in line]
        return next((level for level in reversed(levels) if level in EFFORTS), None)
    return None


def orchestrator_effort() -> str | None:
    """Returns the level in the orchestrator's own transcript, whose file name need not be its session's id."""
    folder = os.environ.get("RLM_SESSION_DIR")
    if not folder:
        return None
    session = Path(folder)
    agent_folder = Path(os.environ.get("PRIME_AGENT_CODING_AGENT_DIR") or session.parent.parent)
    newest_first = sorted((agent_folder / "sessions").rglob("*.jsonl"), key=os.path.getmtime, reverse=True)
    for path in (*session.glob("*.jsonl"), *newest_first):
        with suppress(OSError, ValueError, AttributeError), path.open("rb") as file:
            header = json.loads(file.readline())
            if header.get("id") == session.name or path.parent == session:
                return last_effort(path)
    return None
