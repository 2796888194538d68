"""Reads the events of earlier lifecycles as today's. The stored rows stay as they are."""

from __future__ import annotations

from typing import Any


def upgraded(kind: str, data: dict[str, Any]) -> dict[str, Any]:
    """Add to an event's stored data the fields that it has today, and return it."""
    if kind == "shipped" and "modes" in data:
        modes_alone = {path: {"mode": mode} for path, mode in data["modes"].items()}
        data.setdefault("standing", modes_alone)
    if kind == "judged" and data["judgement"].get("from_originals"):
        data["judgement"]["output_of"] = "original tests"
    if kind == "opened" and data["terms"].get("check"):
        data["terms"]["checks"] = {data["spec"]["check"]: data["terms"]["check"]}
    if kind == "amended" and isinstance(data.get("known_failures"), list):
        data["known_failures"] = {data["spec"]["check"]: data["known_failures"]}
    return data
