"""Finds the folders that programs need, and no more of the user's files than that."""

from __future__ import annotations

import functools
import glob
import os
import platform
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from sol_kernel.base.value import Value
from sol_kernel.sandbox.private_files import public_parts, without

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
_PRIVATE_IN_SYSTEM = ("etc/npmrc", "pip.conf", "local/etc/npmrc", "local/pip.conf", "local/etc/pip.conf")
_USUAL = ("python3", "python", "node", "npm", "uv", "git", "make", "cargo", "go", "java", "rg")
_MARKERS = ("pyvenv.cfg", "conda-meta", "go.env", "shims", "include/node", "lib/python3*", "lib/jrt-fs.jar")
_PROGRAM_FOLDERS = ("bin", "condabin", "shims", "libexec")
_PNPM_PARTS = (".tools", "global")  # beside the launcher that pnpm's own installer writes
_CHOSEN_XCODE = ("/var/db/xcode_select_link", "/private/var/select/developer_dir")
_USUAL_XCODE = ("/Applications/Xcode.app/Contents/Developer", "/Library/Developer/CommandLineTools")
_XCODE_BINS = ("usr/bin", "Toolchains/XcodeDefault.xctoolchain/usr/bin")
_XCODE_SDKS = ("Platforms/MacOSX.platform/Developer/SDKs/MacOSX.sdk", "SDKs/MacOSX.sdk")
_BORROWED_ENVIRONMENT = re.compile(r'"(/[^"]+)/lib/python3[^/"]*/site-packages"')  # in a .pth file of uv's
_MAX_DEPTH = 8  # links and interpreters to follow from one program
_SHEBANG_BYTES = 256


@functools.cache
def system_folders() -> tuple[str, ...]:
    """Returns the parts of the system that exist here, and that every confined program can read."""
    folders = []
    for folder in filter(os.path.exists, _SYSTEM):
        private = [name for name in _PRIVATE_IN_SYSTEM if os.path.exists(f"{folder}/{name}")]
        folders += without(Path(folder), private)
    etc = os.path.realpath("/etc")
    for pattern in _ETC:
        folders += glob.glob(f"{etc}/{pattern}")
    return tuple(folders)


def is_system(path: Path) -> bool:
    """Whether a path lies below a folder that every confined program can read."""
    return str(path).startswith(tuple(f"{folder}/" for folder in system_folders()))


def is_installation(prefix: Path) -> bool:
    """Whether a folder is a toolchain or an environment, and not just a place with a `bin` in it."""
    if prefix == Path.home() / ".local" or Path.home().is_relative_to(prefix):
        return False
    return any(_holds(prefix, marker) for marker in _MARKERS)


def lies_in_installation(program: Path) -> bool:
    """Whether a program is one of those of a toolchain or an environment."""
    return program.parent.name in _PROGRAM_FOLDERS and is_installation(program.parent.parent)


def _holds(folder: Path, pattern: str) -> bool:
    if "*" in pattern:
        return bool(glob.glob(pattern, root_dir=folder))
    return os.path.exists(folder / pattern)


def layered_on(prefix: Path) -> list[Path]:
    """Returns the environments whose packages a virtual one borrows, as those of `uv run --with` do."""
    named: list[Path] = []
    for path in prefix.glob("lib/python3*/site-packages/_uv_*.pth"):
        named += map(Path, _BORROWED_ENVIRONMENT.findall(os.fsdecode(path.read_bytes())))
    return [other for other in named if is_installation(other)]


def installation_of(program: str, search: str = os.defpath, depth: int = 0) -> Iterator[str]:
    """Yields the paths that a program needs: each link on the way to it, its installation, its script interpreter."""
    path = Path(program)
    if depth > _MAX_DEPTH or not os.path.isfile(path):  # unlike `Path`, it takes a closed folder for a missing one
        return
    comes_with_system = is_system(path)
    if not comes_with_system:
        yield from _installed_with(program, search, depth)
    if path.is_symlink():
        target = os.path.normpath(os.path.join(os.path.realpath(path.parent), os.readlink(path)))
        yield from installation_of(target, search, depth + 1)
    elif not comes_with_system:
        with suppress(OSError):
            for word in shebang(path):
                if interpreter := shutil.which(word, path=search):
                    yield from installation_of(interpreter, search, depth + 1)


def _installed_with(program: str, search: str, depth: int) -> Iterator[str]:
    """Yields the folders that the program came in, or the program alone if it stands by itself."""
    path = Path(program)
    prefix = path.parent.parent
    if "node_modules" in path.parts:
        outermost = path.parts.index("node_modules")
        yield str(Path(*path.parts[: outermost + 1]))
    elif lies_in_installation(path):
        for folder in {prefix, prefix.resolve(), *layered_on(prefix)}:
            yield from public_parts(folder)
        if os.path.exists(prefix / "pyvenv.cfg") and path.name != "python":
            yield from installation_of(str(prefix / "bin/python"), search, depth + 1)
    elif path.parent.name == "pnpm":
        yield program
        yield from (str(path.parent / part) for part in _PNPM_PARTS if (path.parent / part).is_dir())
    elif path.name in ("yarn", "yarnpkg") and (prefix / "lib/cli.js").is_file():  # from yarn's own installer
        yield from (str(prefix / part) for part in ("bin", "lib", "package.json"))
    else:
        yield program


def shebang(script: Path) -> list[str]:
    """Returns the first two words after `#!`, since the second is the interpreter where the first is `env`."""
    with script.open("rb") as file:
        if file.read(2) != b"#!":
            return []
        return os.fsdecode(file.readline(_SHEBANG_BYTES)).split()[:2]


class Toolchain(Value, frozen=True, kw_only=True):
    search: str  # PATH
    read_only: tuple[str, ...]
    env: dict[str, str]

    @staticmethod
    def find(checkout: Path, programs: Iterable[str] = ()) -> Toolchain:
        """Returns the usual tools and the named ones, from the kernel's environment and then the user's PATH."""
        search = _search_path(checkout)
        usual = _usual(search, Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup"))
        read_only = {*usual.read_only, *_needed_by(programs, search)}
        return Toolchain(search=search, read_only=tuple(sorted(read_only)), env=usual.env)


def _search_path(checkout: Path) -> str:
    """Returns a PATH with no relative folder, none in the checkout, and none twice."""
    kept = []
    developer = developer_folder()
    for folder in (os.path.dirname(sys.executable), *os.get_exec_path(), "/usr/local/bin", "/usr/bin", "/bin"):
        if developer and folder.rstrip("/") == "/usr/bin":  # its git, make and python3 only look up the real ones
            kept += [str(developer / name) for name in _XCODE_BINS if (developer / name).is_dir()]
        if os.path.isabs(folder) and not f"{folder}/".startswith(f"{checkout}/"):
            kept.append(folder.rstrip("/"))
    return os.pathsep.join(dict.fromkeys(kept))


def developer_folder() -> Path | None:
    """Returns the folder of Apple's developer tools that `xcode-select` names. None on other systems."""
    if platform.system() != "Darwin":
        return None
    for named in filter(None, (os.environ.get("DEVELOPER_DIR"), *_CHOSEN_XCODE, *_USUAL_XCODE)):
        for folder in (Path(named, "Contents/Developer"), Path(named)):
            if (folder / "usr/bin").is_dir():
                return folder.resolve()
    return None


def _needed_by(names: Iterable[str], search: str) -> Iterator[str]:
    for name in names:
        if program := shutil.which(name, path=search):
            yield from installation_of(program, search)


@functools.lru_cache(maxsize=8)
def _usual(search: str, rustup: Path) -> Toolchain:
    paths = {*installation_of(PYTHON, search), *_needed_by(_USUAL, search)}
    env = {}
    cargo = shutil.which("cargo", path=search)
    if cargo and os.path.isdir(rustup):
        paths |= {str(rustup), os.path.dirname(cargo)}
        env["RUSTUP_HOME"] = str(rustup)
        env["RUSTUP_AUTO_INSTALL"] = "0"
        if chosen := os.environ.get("RUSTUP_TOOLCHAIN"):
            env["RUSTUP_TOOLCHAIN"] = chosen
    if developer := developer_folder():
        bundles = [folder for folder in developer.parents if folder.suffix == ".app"]
        paths.add(str(bundles[0] if bundles else developer))
        env["DEVELOPER_DIR"] = str(developer)
        for sdk in _XCODE_SDKS:  # a compiler that is started directly does not look for it
            if (developer / sdk).is_dir():
                env["SDKROOT"] = str(developer / sdk)
    return Toolchain(search=search, read_only=tuple(paths), env=env)
