"""The packages that Go, Cargo and Corepack keep in the home folder, and the variables that make them work offline."""

from __future__ import annotations

import os
import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs
import tomli_w

from sol_kernel.base import disk
from sol_kernel.checks.locate.settings import Table, folder_from, nearest_with, table_at, text_at, toml_in
from sol_kernel.sandbox.private_files import files_with_logins, has_login, text_in, without

_GO_FLAGS = ("-tags=", "-mod=vendor", "-mod=readonly", "-buildvcs=", "-trimpath")  # others may name files or secrets
_GO_SETTINGS = ("CGO_ENABLED", "GOEXPERIMENT")
_GO_WANTED = re.compile(r"^(?:toolchain +go|go +)(\d[\w.]*)", re.MULTILINE)
_CARGO_PARTS = ("registry", "git")
_CARGO_ADDRESSES = (
    "registry/index/*/config.json",
    "registry/index/*/.git/FETCH_HEAD",
    "git/db/*/FETCH_HEAD",
    "git/db/*/config",
    "git/checkouts/*/*/.git/FETCH_HEAD",
    "git/checkouts/*/*/.git/config",
)
_CARGO_SOURCE_KEYS = ("replace-with", "registry", "git", "branch", "tag", "rev")


@dataclass(frozen=True, kw_only=True)
class Cache:
    read_only: tuple[str, ...] = ()
    watched: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)
    bins: tuple[str, ...] = ()  # to go first on PATH


def of_go(folder: Path, checkout: Path) -> Cache:
    settings = _go_settings()
    workspace = settings.get("GOPATH", "").split(os.pathsep)[0] or Path.home() / "go"
    modules = Path(settings.get("GOMODCACHE") or Path(workspace, "pkg/mod"))
    variables = {name: settings[name] for name in _GO_SETTINGS if name in settings}
    variables.update(GOTOOLCHAIN="local", GOPROXY="off", GOSUMDB="off")  # go.sum still vouches for each module
    if flags := [flag for flag in settings.get("GOFLAGS", "").split() if flag.startswith(_GO_FLAGS)]:
        variables["GOFLAGS"] = " ".join(flags)
    if not os.path.isdir(modules):
        return Cache(variables=variables)
    clones = ["cache/vcs"] if (modules / "cache/vcs").exists() else []  # their remotes may have passwords
    return Cache(
        read_only=tuple(without(modules, clones)),
        variables={**variables, "GOMODCACHE": str(modules)},
        bins=() if settings.get("GOTOOLCHAIN") == "local" else _downloaded_go(modules, folder, checkout),
    )


def _go_settings() -> dict[str, str]:
    """The kernel's variables, over what `go env -w` wrote."""
    written = text_in(folder_from("GOENV", platformdirs.user_config_path("go") / "env"))
    settings = dict(re.findall(r"(?m)^(\w+)=(.*)$", written))
    return settings | {name: value for name, value in os.environ.items() if value}


def _downloaded_go(modules: Path, folder: Path, checkout: Path) -> tuple[str, ...]:
    """The programs of the newer Go that the module asks for, if the user's `go` has downloaded it."""
    project = nearest_with(["go.mod"], folder, checkout) or folder
    for version in reversed(_GO_WANTED.findall(text_in(project / "go.mod"))):
        for programs in modules.glob(f"golang.org/toolchain@v0.0.1-go{version}.*-*/bin"):
            return (str(programs),)
    return ()


def of_cargo(own_cache: Path) -> Cache:
    """Cargo gets a home of ours, with links to the user's crates. The user's own also holds tokens."""
    theirs = folder_from("CARGO_HOME", Path.home() / ".cargo")
    variables = {"CARGO_NET_OFFLINE": "true"}
    parts = [theirs / name for name in _CARGO_PARTS if (theirs / name).is_dir()]
    if not parts:
        return Cache(variables=variables)
    private = list(files_with_logins(theirs, _CARGO_ADDRESSES))
    read_only = []
    for part in parts:
        below = [name.partition("/")[2] for name in private if name.startswith(f"{part.name}/")]
        read_only += without(part, below)
    settings = tomli_w.dumps(_cargo_sources(toml_in(theirs / "config.toml") or toml_in(theirs / "config")))
    home = own_cache / "cargo" / disk.digest((settings, list(map(str, parts))))[:16]
    _make_cargo_home(home, settings, parts)
    return Cache(
        read_only=(*read_only, str(home)), watched=(str(home),), variables={**variables, "CARGO_HOME": str(home)}
    )


def _cargo_sources(settings: Table) -> Table:
    """The settings that say which registry each crate came from, and so where in the cache it lies."""
    kept: Table = {"alias": table_at(settings, "alias")}
    for section, keys in (("source", _CARGO_SOURCE_KEYS), ("registries", ("index",))):
        kept[section] = {}
        for name, source in table_at(settings, section).items():
            values = {key: text_at(source, key) for key in keys if text_at(source, key)}
            if values and not any(map(has_login, values.values())):
                kept[section][name] = values
    return kept


def _make_cargo_home(home: Path, settings: str, parts: list[Path]) -> None:
    is_whole = text_in(home / "config.toml") == settings and all((home / part.name).is_symlink() for part in parts)
    if is_whole:
        return
    disk.remove(home)
    disk.make_folder(home.parent)
    draft = Path(tempfile.mkdtemp(dir=home.parent))
    (draft / "config.toml").write_text(settings)
    for part in parts:
        (draft / part.name).symlink_to(part)
    with suppress(OSError):  # another kernel has made it meanwhile
        draft.rename(home)
    disk.remove(draft)


def of_node() -> Cache:
    """Corepack's copies of pnpm and Yarn, and the settings that keep all three from downloading."""
    variables = {
        "COREPACK_ENABLE_NETWORK": "0",
        "COREPACK_ENABLE_AUTO_PIN": "0",
        "COREPACK_DEFAULT_TO_LATEST": "0",
        "YARN_ENABLE_NETWORK": "0",
        "pnpm_config_pm_on_fail": "ignore",
        "pnpm_config_verify_deps_before_run": "false",
    }
    home = folder_from("COREPACK_HOME", folder_from("XDG_CACHE_HOME", Path.home() / ".cache") / "node/corepack")
    if not os.path.isdir(home):
        return Cache(variables=variables)
    return Cache(read_only=(str(home),), variables={**variables, "COREPACK_HOME": str(home)})


def of_pnpm() -> Cache:
    """Before version 11, pnpm took its settings under npm's names. npm warns of those, so they stand apart."""
    return Cache(
        variables={"npm_config_manage_package_manager_versions": "false", "npm_config_verify_deps_before_run": "false"}
    )
