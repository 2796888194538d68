"""The operator's config.toml and the project's sol.toml."""

from __future__ import annotations

import shlex
from typing import Annotated, Any, Literal

from msgspec import Meta

from sol_kernel.base.value import Value

Positive = Annotated[float, Meta(gt=0, le=1e9)]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]
Count = Annotated[int, Meta(gt=0)]
Port = Annotated[int, Meta(gt=0, lt=65536)]
Argv = Annotated[tuple[Annotated[str, Meta(pattern=r"^[^\x00]*$")], ...], Meta(min_length=1)]
Effort = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
Api = Literal["openai-chat", "openai-responses", "anthropic", "bedrock", "vertex"]
AUTO_SHARDS = "auto"
MAX_SHARDS = 256
WorkerKind = Literal["builtin", "command", "acp", "rlm"]


class Price(Value, frozen=True, kw_only=True):
    """US dollars: per million tokens, and `round` for each round of a `command` worker."""

    input: Dollars | None = None
    output: Dollars | None = None
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    round: Dollars | None = None


class Model(Value, frozen=True, kw_only=True):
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
    context_window: Count | None = None  # in tokens
    price: Price | None = None
    served_as: tuple[str, ...] = ()


class Rule(Value, frozen=True, kw_only=True):
    model: str
    domain: str = "*"
    difficulty: str = "*"


class Prior(Value, frozen=True, kw_only=True):
    default: str | None = None
    rules: tuple[Rule, ...] = ()


class Confinement(Value, frozen=True, kw_only=True):
    backend: Literal["auto", "bubblewrap", "landlock", "seatbelt"] = "auto"
    network: bool = False
    env: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()
    include_ignored: tuple[str, ...] = ()
    ports: tuple[Port, ...] = ()
    memory_mb: Count = 8192
    disk_mb: Count = 20480
    processes: Count = 512

    @property
    def reaches_servers(self) -> bool:
        return self.network or bool(self.ports)


class Limits(Value, frozen=True, kw_only=True):
    timeout: Positive = 1800
    turns: Count = 100
    untracked_file_mb: Positive = 10
    rule_timeout: Positive = 10


class Budgets(Value, frozen=True, kw_only=True):
    task: Positive | None = None
    batch: Positive | None = None
    day: Positive | None = None


class ClusterSettings(Value, frozen=True, kw_only=True):
    scheduler: str
    ca_file: str | None = None
    cert: str | None = None
    key: str | None = None
    cache_gb: Positive = 20  # on each node
    wait: Positive = 20  # seconds for which a check waits while no node can be had
    send_variables: bool = False  # a rewrite or a fix is checked on a node too, which gets the notebook's values


class ProjectSection(Value, frozen=True, kw_only=True):
    """What config.toml says of one checkout."""

    sandbox: Confinement = Confinement()


class Config(Value, frozen=True, kw_only=True):
    allowlist: tuple[str, ...] = ()
    review_model: str | None = None
    min_effort: Effort | None = None
    value_per_task: Positive | None = None
    shared_packages: str | None = None
    rules: str | None = None  # a Python file, or a dotted name
    routing_prior: Prior = Prior()
    models: dict[str, Model] = {}
    sandbox: Confinement = Confinement()
    limits: Limits = Limits()
    budget: Budgets = Budgets()
    cluster: ClusterSettings | None = None
    projects: dict[str, dict[str, Any]] = {}  # unread, so that a mistake in one project's section stops no other


class Check(Value, frozen=True, kw_only=True):
    argv: Argv
    timeout: Positive = 600.0
    report: str | None = None
    known_failures: tuple[str, ...] = ()
    cwd: str = "."  # in the tree. `argv` and `report` are read from there
    env: dict[str, str] = {}
    shards: int | str = 1  # how many parts a whole run is split into, or AUTO_SHARDS

    @property
    def command(self) -> str:
        """As a person would type it at the checkout's root."""
        assignments = [f"{name}={shlex.quote(value)}" for name, value in self.env.items()]
        command = " ".join([*assignments, shlex.join(self.argv)])
        return command if self.cwd == "." else f"cd {shlex.quote(self.cwd)} && {command}"


class Project(Value, frozen=True, kw_only=True):
    checks: dict[str, Check] = {}
    default: tuple[str, ...] = ()  # the checks of a task that names none
    protect: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    require: Literal["unverified", "nothing-broke", "model-tested", "confirmed"] | None = None
    rules: Any = None  # read only so that its refusal can say why
