"""Reads config.toml and sol.toml, and refuses what is wrong in them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from sol_kernel.base import tomlfile
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal, choose, nearest
from sol_kernel.domain.config import Config, Model, Prior, Project


def read_config(path: Path) -> Config:
    if not path.is_file():
        raise Refusal(
            RefusalCode.CONFIG_MISSING, f"There is no {path}.", "Run `sol-kernel init`, then list your models in it."
        )
    config = tomlfile.read(path, Config)

    def invalid(problem: str, remedy: str) -> Refusal:
        return Refusal(RefusalCode.CONFIG_INVALID, f"{path}: {problem}.", remedy)

    def listed(where: str, selector: str, among: Iterable[str] = config.allowlist) -> str:
        try:
            return choose("model", selector, among)
        except Refusal:
            problem = f"{where} names {selector!r}, which is not in the allowlist"
            raise invalid(problem, nearest(selector, config.allowlist)) from None

    if not config.allowlist:
        raise invalid("the allowlist is empty", "Add the models that may work, cheapest first; there is no default.")
    for selector in filter(None, (*config.allowlist, config.review_model)):
        if not re.fullmatch(r"[\w.-]+/[^\s*]+", selector):
            raise invalid(f"{selector!r} is not a selector", "Write it as provider/model, such as 'openai/gpt-5-mini'.")
        if config.allowlist.count(selector) > 1:
            raise invalid(f"the allowlist has {selector!r} twice", "Remove one.")
    for selector, model in config.models.items():
        if problem := _model_problem(model):
            raise invalid(f"models.{selector!r} {problem}", "See docs/configuration.md for each worker's keys.")
    for name in config.sandbox.include_ignored:
        if not _stays_inside(name):
            raise invalid(f"sandbox.include_ignored has {name!r}", "Give a path inside the checkout.")
    prior = config.routing_prior
    return replace(
        config,
        review_model=config.review_model and listed("review_model", config.review_model),
        models={listed("models", name): model for name, model in config.models.items()},
        routing_prior=Prior(
            default=prior.default and listed("routing_prior.default", prior.default),
            rules=tuple(replace(rule, model=listed("routing_prior.rules", rule.model)) for rule in prior.rules),
        ),
    )


def is_url(text: str) -> bool:
    return bool(re.match(r"https?://[^/\s]", text))


def _model_problem(model: Model) -> str | None:
    if model.agent and model.worker not in (None, "acp"):
        return f"has an agent, but its worker is {model.worker!r}"
    if model.worker in ("command", "acp") and not (model.argv or model.agent):
        return "needs argv"
    if model.argv and not model.agent and model.worker not in ("command", "acp"):
        return "has argv, so its worker must be 'command' or 'acp'"
    if model.base_url and not is_url(model.base_url):
        return "has a base_url that does not start with http:// or https://"
    if model.key_env and not re.fullmatch(r"[A-Za-z_]\w*", model.key_env):
        return "must name a variable in key_env, not give the key itself"
    if model.price and model.price.round is None and None in (model.price.input, model.price.output):
        return "needs both input and output in its price, or round"
    return None


def _stays_inside(name: str) -> bool:
    return bool(Path(name).parts) and not Path(name).is_absolute() and ".." not in Path(name).parts


def read_project(checkout: Path) -> Project:
    path = checkout / "sol.toml"
    project = tomlfile.read(path, Project) if path.is_file() else Project()
    for name, check in project.checks.items():
        if name.casefold() == "none":
            raise Refusal(
                RefusalCode.CONFIG_INVALID, f"{path}: 'none' means no check.", "Give that check another name."
            )
        if check.report and not _stays_inside(check.report):
            problem = f"{path}: checks.{name}.report is {check.report!r}."
            raise Refusal(RefusalCode.CONFIG_INVALID, problem, "Give a path inside the checkout.")
    return replace(
        project,
        protect=tuple(Path(name).as_posix() for name in project.protect),
        tests=tuple(Path(name).as_posix() for name in project.tests),
    )
