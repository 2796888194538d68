"""The operator's config.toml and the project's sol.toml."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from sol_kernel import tomlfile
from sol_kernel.vocabulary import Cause, Refusal, choose, nearest

Positive = Annotated[float, Meta(gt=0, le=1e9)]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]
Count = Annotated[int, Meta(gt=0)]
Argv = Annotated[tuple[Annotated[str, Meta(pattern=r"^[^\x00]*$")], ...], Meta(min_length=1)]
Effort = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
Api = Literal["openai-chat", "openai-responses", "anthropic"]
WorkerKind = Literal["builtin", "command", "acp", "rlm"]


class Value(Struct, frozen=True):
    """An immutable value. It is stored as JSON with its defaults, so that a later default cannot change it."""


class Price(Value, frozen=True):
    """US dollars: per million tokens, and `round` for each round of a `command` worker."""

    input: Dollars | None = None
    output: Dollars | None = None
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    round: Dollars | None = None


class Model(Value, frozen=True):
    worker: WorkerKind | None = None
    agent: Literal["opencode", "codex", "claude", "gemini"] | None = None
    argv: Argv | None = None
    api: Api | None = None
    base_url: str | None = None
    key_env: str | None = None
    login: str | None = None
    hosts: tuple[str, ...] = ()
    effort: Effort | None = None
    tools: bool = True
    price: Price | None = None
    served_as: tuple[str, ...] = ()


class Rule(Value, frozen=True):
    model: str
    domain: str = "*"
    difficulty: str = "*"


class Prior(Value, frozen=True):
    default: str | None = None
    rules: tuple[Rule, ...] = ()


class Confinement(Value, frozen=True):
    backend: Literal["auto", "bubblewrap", "landlock", "seatbelt"] = "auto"
    network: bool = False
    env: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()
    include_ignored: tuple[str, ...] = ()
    memory_mb: Count = 8192
    processes: Count = 512


class Limits(Value, frozen=True):
    timeout: Positive = 1800
    turns: Count = 100
    untracked_file_mb: Positive = 10


class Budgets(Value, frozen=True):
    task: Positive | None = None
    batch: Positive | None = None
    day: Positive | None = None


class Config(Value, frozen=True):
    allowlist: tuple[str, ...]
    review_model: str | None = None
    min_effort: Effort | None = None
    value_per_task: Positive | None = None
    shared_packages: str | None = None
    routing_prior: Prior = Prior()
    models: dict[str, Model] = {}
    sandbox: Confinement = Confinement()
    limits: Limits = Limits()
    budget: Budgets = Budgets()


class Check(Value, frozen=True):
    argv: Argv
    timeout: Positive = 600.0
    report: str | None = None
    known_failures: tuple[str, ...] = ()


class Project(Value, frozen=True):
    checks: dict[str, Check] = {}
    protect: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()


def read_config(path: Path) -> Config:
    if not path.is_file():
        raise Refusal(
            Cause.CONFIG_MISSING, f"There is no {path}.", "Run `sol-kernel init`, then list your models in it."
        )
    config = tomlfile.read(path, Config)

    def invalid(problem: str, remedy: str) -> Refusal:
        return Refusal(Cause.CONFIG_INVALID, f"{path}: {problem}.", remedy)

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
            prior.default and listed("routing_prior.default", prior.default),
            tuple(replace(rule, model=listed("routing_prior.rules", rule.model)) for rule in prior.rules),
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
            raise Refusal(Cause.CONFIG_INVALID, f"{path}: 'none' means no check.", "Give that check another name.")
        if check.report and not _stays_inside(check.report):
            problem = f"{path}: checks.{name}.report is {check.report!r}."
            raise Refusal(Cause.CONFIG_INVALID, problem, "Give a path inside the checkout.")
    return replace(
        project,
        protect=tuple(Path(name).as_posix() for name in project.protect),
        tests=tuple(Path(name).as_posix() for name in project.tests),
    )
