"""Finds the folders that programs need, and no more of the user's files than that."""

from __future__ import annotations

import functools
import glob
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from sol_kernel.base.value import Value

PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))  # runs our own helper scripts

_SYSTEM = (
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/sys/devices/system/cpu",
    "/System", "/Library/Developer", "/Library/Frameworks", "/Applications/Xcode.app", "/opt/homebrew",
    "/private/var/select", "/private/var/db/timezone", "/home/linuxbrew/.linuxbrew",
)  # fmt: skip
# Not all of /etc: it also holds keys, and package indexes' passwords.
_ETC = (
    "ld.so.*", "alternatives", "passwd", "group", "nsswitch.conf", "hosts", "resolv.conf", "gai.conf", "localtime",
    "timezone", "os-release", "debian_version", "protocols", "services", "mime.types", "fonts", "terminfo",
    "locale.alias", "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "pki/tls/certs", "pki/ca-trust",
    "crypto-policies", "python3*", "java*", "perl", "R", "matplotlibrc", "apache2/mime.types",
)  # fmt: skip
_USUAL = ("python3", "python", "node", "npm", "uv", "git", "make", "cargo", "go", "java", "rg")
_MARKERS = ("pyvenv.cfg", "conda-meta", "go.env", "shims", "include/node", "lib/python3*", "lib/jrt-fs.jar")


@functools.cache
def system_folders() -> tuple[str, ...]:
    etc = os.path.realpath("/etc")
    found = (path for name in _ETC for path in glob.glob(f"{etc}/{name}"))
    return (*(path for path in _SYSTEM if os.path.exists(path)), *found)


def _is_system(path: Path) -> bool:
    return str(path).startswith(tuple(f"{folder}/" for folder in system_folders()))


def is_installation(prefix: Path) -> bool:
    """Whether a folder is a toolchain or an environment, and not just a place with a `bin` in it."""
    if prefix == Path.home() / ".local" or Path.home().is_relative_to(prefix):
        return False
    return any(next(prefix.glob(m), None) if "*" in m else os.path.exists(prefix / m) for m in _MARKERS)


def layered_on(prefix: Path) -> list[Path]:
    """The environments whose packages a virtual one borrows, as those of `uv run --with` do."""
    texts = (os.fsdecode(path.read_bytes()) for path in prefix.glob("lib/python3*/site-packages/_uv_*.pth"))
    named = (Path(found) for text in texts for found in re.findall(r'"(/[^"]+)/lib/python3[^/"]*/site-packages"', text))
    return [other for other in named if is_installation(other)]


def installation_of(program: str, search: str = os.defpath, depth: int = 0) -> Iterator[str]:
    """The paths that a program needs: each link on the way to it, its installation, its script interpreter."""
    path = Path(program)
    if depth > 8 or not path.is_file():
        return
    if not _is_system(path):
        prefix = path.parent.parent
        if "node_modules" in path.parts:
            yield str(Path(*path.parts[: path.parts.index("node_modules") + 1]))
        elif path.parent.name in ("bin", "shims", "libexec") and is_installation(prefix):
            yield from {str(prefix), os.path.realpath(prefix), *map(str, layered_on(prefix))}
            if (prefix / "pyvenv.cfg").exists() and path.name != "python":
                yield from installation_of(str(prefix / "bin/python"), search, depth + 1)
        else:
            yield program
    if path.is_symlink():
        target = os.path.normpath(os.path.join(os.path.realpath(path.parent), os.readlink(path)))
        yield from installation_of(target, search, depth + 1)
    elif not _is_system(path):
        with suppress(OSError), path.open("rb") as file:
            for word in os.fsdecode(file.readline(256)).split()[:2] if file.read(2) == b"#!" else []:
                if found := shutil.which(word, path=search):
                    yield from installation_of(found, search, depth + 1)


class Toolchain(Value, frozen=True, kw_only=True):
    search: str  # PATH
    read_only: tuple[str, ...]
    env: dict[str, str]

    @staticmethod
    def find(checkout: Path, programs: Iterable[str] = ()) -> Toolchain:
        """The usual tools and the named ones, from the kernel's environment and then the user's PATH."""
        folders = [os.path.dirname(sys.executable), *os.get_exec_path(), "/usr/local/bin", "/usr/bin", "/bin"]
        outside = (f.rstrip("/") for f in folders if os.path.isabs(f) and not f"{f}/".startswith(f"{checkout}/"))
        search = os.pathsep.join(dict.fromkeys(outside))
        usual = _usual(search)
        named = (
            path
            for name in programs
            if (found := shutil.which(name, path=search))
            for path in installation_of(found, search)
        )
        return Toolchain(search=search, read_only=tuple(sorted({*usual.read_only, *named})), env=usual.env)


@functools.lru_cache(maxsize=8)
def _usual(search: str) -> Toolchain:
    found = (shutil.which(name, path=search) for name in _USUAL)
    paths = {path for program in (PYTHON, *found) if program for path in installation_of(program, search)}
    env = {}
    rustup = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")
    if rustup.is_dir() and (cargo := shutil.which("cargo", path=search)):
        paths |= {str(rustup), os.path.dirname(cargo)}
        env["RUSTUP_HOME"] = str(rustup)
    modules = Path(os.environ.get("GOMODCACHE") or Path.home() / "go/pkg/mod")
    if modules.is_dir():
        paths.add(str(modules))
        env["GOMODCACHE"] = str(modules)
    return Toolchain(search=search, read_only=tuple(paths), env=env)
