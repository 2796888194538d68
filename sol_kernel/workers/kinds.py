"""The kinds of worker: which can run here, and how one is started."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from sol_kernel import runtime
from sol_kernel.config import Config, Model, is_url
from sol_kernel.masking import assigned_secrets, text_of
from sol_kernel.sandbox import Toolchain
from sol_kernel.vocabulary import Degradation, Ending
from sol_kernel.workers import rlm_host
from sol_kernel.workers.endpoints import endpoint_of, gateway_variable
from sol_kernel.workers.pricing import priced
from sol_kernel.workers.profiles import PROFILES, login_of
from sol_kernel.workers.protocol import Halt, Turn, Usage


@dataclass
class Inspection:
    dropped: dict[str, str] = field(default_factory=dict)  # selector: why
    host_degradations: dict[Degradation, str] = field(default_factory=dict)


async def inspect_models(models: Mapping[str, Model], config: Config, checkout: Path) -> Inspection:
    """Which models cannot be used. Nothing is spent."""
    found = Inspection({s: why for s, model in models.items() if (why := _unusable(s, model, checkout))})
    if hosted := [s for s, model in models.items() if model.worker == "rlm" and s not in found.dropped]:
        missing, found.host_degradations = await rlm_host.inspect_host(hosted, config.min_effort)
        found.dropped |= dict.fromkeys(missing, "the host does not offer it")
    return found


def _unusable(selector: str, model: Model, checkout: Path) -> str | None:
    if model.worker == "rlm":
        return None if rlm_host.in_rlm_host() else "this kernel is not in an RLM host"
    if model.base_url and not is_url(model.base_url):  # that of a config.toml is checked as it is read
        return f"{gateway_variable(selector)} does not start with http:// or https://"
    if model.key_env and not os.environ.get(model.key_env):
        return f"{model.key_env} is not set"
    if model.worker == "builtin":
        if not (endpoint := endpoint_of(selector, model)):
            return "its provider needs a base_url"
        return f"{endpoint.key_env} is not set" if endpoint.key_env and not endpoint.key else None
    program = (model.argv or PROFILES[model.agent or ""].argv)[0]
    search = f"{checkout}/.venv/bin:{checkout}/node_modules/.bin:{Toolchain.find(checkout).search}"
    if not shutil.which(checkout / program if "/" in program else program, path=search):
        return f"its program {program!r} was not found"
    if model.agent:
        endpoint = endpoint_of(selector, model)
        if not (model.base_url or model.key_env or (endpoint and endpoint.key) or login_of(model)):
            return f"{model.agent} has no login, and no key is set"
    return None


def is_priced(selector: str, model: Model) -> bool:
    if model.worker == "command":
        return bool(model.price and model.price.round is not None)
    return model.worker == "rlm" or priced(selector, model, Usage(1, 1)).cost is not None


def round_price(model: Model) -> float:
    """What a round is sure to cost. Only a command's price is known beforehand."""
    return (model.price.round or 0) if model.worker == "command" and model.price else 0


def litter_of(model: Model) -> tuple[str, ...]:
    """Ignore patterns for what an agent leaves behind."""
    return PROFILES[model.agent or ""].litter


def secrets_of(model: Model) -> list[str]:
    login = login_of(model)
    return [os.environ.get(model.key_env or "", ""), *(assigned_secrets(text_of(login.read_bytes())) if login else ())]


async def run_worker(turn: Turn) -> Ending:
    # Model libraries take seconds to import, which must not stall the other episodes.
    module = await runtime.offload(import_module, f"sol_kernel.workers.{turn.model.worker}")
    turn.memory.mkdir(parents=True, exist_ok=True)
    try:
        ending: Ending = await module.run(turn)
    except Halt as halt:
        turn.text = f"{turn.text}\n[{halt}]".strip()
        return halt.ending
    return ending
