"""Reads config.toml and sol.toml, and refuses what is wrong in them."""

from __future__ import annotations

import json
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from msgspec import ValidationError
from msgspec.structs import replace

from sol_kernel.base import tomlfile
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal, choose, nearest
from sol_kernel.domain.config import (
    AUTO_SHARDS,
    MAX_SHARDS,
    Check,
    Config,
    Confinement,
    Model,
    Prior,
    Project,
    ProjectSection,
)
from sol_kernel.domain.spec import NO_CHECK

PROJECT_FILE = "sol.toml"

_SELECTOR = re.compile(r"[\w.-]+/[^\s*]+")
_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*")
_URL_START = re.compile(r"https?://[^/\s]")
_SET_BY_THE_SANDBOX = ("HOME", "TMPDIR")
_WORKERS_WITH_ARGV = ("command", "acp")
_CLOUD_APIS = ("bedrock", "vertex")


def read_config(path: Path, checkout: Path | None = None) -> Config:
    """Return the operator's settings, each model spelt as in the allowlist. Raises a Refusal if they are wrong.

    With a checkout, they include that project's own section.
    """
    if not path.is_file():
        remedy = "Run `sol-kernel init`, then list your models in it."
        raise Refusal(RefusalCode.CONFIG_MISSING, f"There is no {path}.", remedy)
    config = read_settings(path, checkout)
    _require_selectors(path, config)
    for selector, model in config.models.items():
        if problem := _model_problem(model):
            raise _invalid(path, f"models.{selector!r} {problem}", "See docs/configuration.md for each worker's keys.")
    return _spelt_as_in_allowlist(path, config)


def read_settings(path: Path, checkout: Path | None = None) -> Config:
    """Return the settings for work that needs no model, and so no file. Raises a Refusal if those are wrong."""
    config = tomlfile.read(path, Config) if path.is_file() else Config()
    for name, section in config.projects.items():
        if checkout and _is_folder(name, checkout):
            config = replace(config, sandbox=_sandbox_with(path, config.sandbox, name, section))
    for name in config.sandbox.include_ignored:
        if not _stays_inside(name):
            raise _invalid(path, f"sandbox.include_ignored has {name!r}", "Give a path inside the checkout.")
    return config


def folder_of_section(name: str) -> Path | None:
    """Return the folder that a `[projects."NAME"]` section is for, or None if there is no such folder."""
    folder = os.path.expanduser(name)
    return Path(folder) if os.path.isabs(folder) and os.path.isdir(folder) else None


def _is_folder(name: str, checkout: Path) -> bool:
    folder = folder_of_section(name)
    return folder is not None and folder.samefile(checkout)


def _sandbox_with(path: Path, shared: Confinement, name: str, section: dict[str, Any]) -> Confinement:
    """A project's lists add to the shared ones. Its other values replace theirs."""
    try:
        given = tomlfile.tidied(section, ProjectSection).get("sandbox", {})
        own = tomlfile.convert(section, ProjectSection).sandbox
    except (ValueError, ValidationError) as error:
        problem = f"{path}, under projects.{name!r}: {tomlfile.as_sentence(error)}"
        raise Refusal(RefusalCode.CONFIG_INVALID, problem, "Fix that file.") from None
    changes = {}
    for key in given:
        value = getattr(own, key)
        changes[key] = tuple(dict.fromkeys((*getattr(shared, key), *value))) if isinstance(value, tuple) else value
    return replace(shared, **changes)


def section_for(checkout: Path) -> str:
    """Return the heading under which config.toml holds this checkout's sandbox settings."""
    name = f"~/{checkout.relative_to(Path.home())}" if checkout.is_relative_to(Path.home()) else str(checkout)
    return f"[projects.{json.dumps(name, ensure_ascii=False)}.sandbox]"


def _invalid(path: Path | str, problem: str, remedy: str) -> Refusal:
    return Refusal(RefusalCode.CONFIG_INVALID, f"{path}: {problem}.", remedy)


def _require_selectors(path: Path, config: Config) -> None:
    if not config.allowlist:
        remedy = "Add the models that may work, cheapest first; there is no default."
        raise _invalid(path, "the allowlist is empty", remedy)
    for selector in (*config.allowlist, config.review_model):
        if not selector:
            continue
        if not _SELECTOR.fullmatch(selector):
            remedy = "Write it as provider/model, such as 'openai/gpt-6-luna'."
            raise _invalid(path, f"{selector!r} is not a selector", remedy)
        if config.allowlist.count(selector) > 1:
            raise _invalid(path, f"the allowlist has {selector!r} twice", "Remove one.")


def _spelt_as_in_allowlist(path: Path, config: Config) -> Config:
    def listed(where: str, selector: str) -> str:
        try:
            return choose("model", selector, config.allowlist)
        except Refusal:
            problem = f"{where} names {selector!r}, which is not in the allowlist"
            raise _invalid(path, problem, nearest(selector, config.allowlist)) from None

    review_model = config.review_model
    if review_model:
        review_model = listed("review_model", review_model)
    models = {listed("models", name): model for name, model in config.models.items()}
    default = config.routing_prior.default
    if default:
        default = listed("routing_prior.default", default)
    rules = [replace(rule, model=listed("routing_prior.rules", rule.model)) for rule in config.routing_prior.rules]
    prior = Prior(default=default, rules=tuple(rules))
    return replace(config, review_model=review_model, models=models, routing_prior=prior)


def is_url(text: str) -> bool:
    return bool(_URL_START.match(text))


def _model_problem(model: Model) -> str | None:
    """Return what is wrong with a model's entry, as the rest of a sentence that starts with its name."""
    if model.agent and model.worker not in (None, "acp"):
        return f"has an agent, but its worker is {model.worker!r}"
    if model.worker in _WORKERS_WITH_ARGV and not (model.argv or model.agent):
        return "needs argv"
    if model.argv and not model.agent and model.worker not in _WORKERS_WITH_ARGV:
        return "has argv, so its worker must be 'command' or 'acp'"
    if model.api in _CLOUD_APIS and (model.agent or model.worker not in (None, "builtin")):
        return f"has the api {model.api!r}, which only the builtin worker speaks"
    if model.base_url and not is_url(model.base_url):
        return "has a base_url that does not start with http:// or https://"
    if model.key_env and not _VARIABLE_NAME.fullmatch(model.key_env):
        return "must name a variable in key_env, not give the key itself"
    if model.price and model.price.round is None and None in (model.price.input, model.price.output):
        return "needs both input and output in its price, or round"
    return None


def _stays_inside(name: str) -> bool:
    path = Path(name)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts and "\0" not in name


def read_project(checkout: Path) -> Project:
    """Return the checkout's sol.toml, or the defaults if it has none. Raises a Refusal if it is wrong."""
    path = checkout / PROJECT_FILE
    return _checked_project(path, tomlfile.read(path, Project)) if path.is_file() else Project()


def parse_project(data: bytes, name: str) -> Project:
    """Return a sol.toml that is not on disk. Raises a Refusal, which calls it `name`, if it is wrong."""
    remedy = "Name a `base` in which it is right."
    if len(data) > tomlfile.MAX_BYTES:
        raise _invalid(name, f"it is over the limit of {tomlfile.MAX_BYTES:,} bytes", remedy)
    try:
        project = tomlfile.convert(tomllib.loads(data.decode("utf-8-sig")), Project)
    except (ValueError, ValidationError) as error:
        raise _invalid(name, str(error).rstrip("."), remedy) from None
    return _checked_project(name, project)


def _checked_project(path: Path | str, project: Project) -> Project:
    if project.rules is not None:
        problem = "a project cannot name rules, since they run with your permissions"
        raise _invalid(path, problem, "Remove `rules` there, and name the module in config.toml.")
    return replace(
        project,
        checks={name: _checked_check(path, name, check) for name, check in project.checks.items()},
        default=tuple(dict.fromkeys(_check_named(path, project, name) for name in project.default)),
        protect=tuple(Path(name).as_posix() for name in project.protect),
        tests=tuple(Path(name).as_posix() for name in project.tests),
    )


def _check_named(path: Path | str, project: Project, name: str) -> str:
    try:
        return choose("check", name, project.checks)
    except Refusal:
        raise _invalid(path, f"default names {name!r}, which is no check", nearest(name, project.checks)) from None


def _checked_check(path: Path | str, name: str, check: Check) -> Check:
    if name.casefold() == NO_CHECK:
        raise _invalid(path, f"{NO_CHECK!r} means no check", "Give that check another name.")
    cwd = os.path.normpath(check.cwd)
    if cwd != "." and not _stays_inside(cwd):
        raise _invalid(path, f"checks.{name}.cwd is {check.cwd!r}", "Give a folder inside the checkout.")
    if check.report and not _stays_inside(os.path.normpath(os.path.join(cwd, check.report))):
        raise _invalid(path, f"checks.{name}.report is {check.report!r}", "Give a path inside the checkout.")
    for variable, value in check.env.items():
        if not _VARIABLE_NAME.fullmatch(variable) or "\0" in value:
            raise _invalid(path, f"checks.{name}.env cannot set {variable!r} so", "Give a plain name, and plain text.")
        if variable in _SET_BY_THE_SANDBOX:
            raise _invalid(path, f"checks.{name}.env sets {variable}", "Remove it: the sandbox has its own.")
    return replace(check, cwd=cwd, shards=_checked_shards(path, name, check.shards))


def _checked_shards(path: Path | str, name: str, shards: int | str) -> int | str:
    word = str(shards).strip().casefold()
    if word == AUTO_SHARDS:
        return AUTO_SHARDS
    if re.fullmatch(r"[0-9]{1,9}", word) and 1 <= int(word) <= MAX_SHARDS:
        return int(word)
    remedy = f'Give a whole number from 1 to {MAX_SHARDS}, or "{AUTO_SHARDS}".'
    raise _invalid(path, f"checks.{name}.shards is {shards!r}", remedy)
