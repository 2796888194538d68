"""The running kernel's own Python and packages, as an environment that a sandbox can show."""

from __future__ import annotations

import os
import site
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from sol_kernel.base import disk
from sol_kernel.checks.build_output import take_build_output
from sol_kernel.checks.copies import fingerprint
from sol_kernel.checks.environment import common_variables, fingerprints_of_data, mounted_paths
from sol_kernel.checks.locate import conda, pythons
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.config import Confinement
from sol_kernel.domain.jobs import Environment
from sol_kernel.domain.live import Live
from sol_kernel.domain.trees import Snapshot
from sol_kernel.sandbox.toolchain import Toolchain, installation_of

_PARTS_OF_A_VENV = ("bin", "lib", "lib64", "pyvenv.cfg")


def kernel_environment(workbench: Workbench, snapshot: Snapshot, settings: Confinement) -> Environment:
    """The packages are mounted where they are, and not copied: they are often large. See `what_is_installed`."""
    checkout = workbench.checkout
    tools = Toolchain.find(checkout)
    packages = package_folders()
    built, unbuilt = take_build_output(workbench, snapshot, [])
    needed = [
        *tools.read_only,
        *installation_of(sys.executable, tools.search),
        *packages,
        *mounted_paths(checkout, settings),
        *(str(checkout / name) for name in unbuilt),
    ]
    shown = _outermost(_without_the_checkout(needed, checkout))
    inside = [path for path in shown if Path(path).is_relative_to(checkout)]
    return Environment(
        linked={os.path.relpath(path, checkout): path for path in inside},
        read_only=tuple(path for path in shown if path not in inside),
        variables=_variables(tools, packages),
        built=built,
    )


def for_a_node(live: Live, checkout: Path, settings: Confinement) -> Environment:
    """The kernel's environment, with the fingerprints by which a node knows its files, and without other toolchains."""
    tools = Toolchain.find(checkout)
    mounted = mounted_paths(checkout, settings)
    needed = [*installation_of(live.python, tools.search), *live.packages, *mounted]
    unused = [path for path in tools.read_only if not any(Path(other).is_relative_to(path) for other in needed)]
    return replace(
        live.environment,
        outside={path: fingerprint(path) for path in live.packages},
        data=fingerprints_of_data(mounted),
        unused=tuple(unused),
    )


def package_folders() -> list[str]:
    return [path for path in sys.path if path.endswith("-packages") and os.path.isdir(path)]


def what_is_installed(folder: str) -> str:
    """A digest that any install or upgrade changes. It reads only the top level, since a full walk takes too long."""
    entries = [path for path in disk.children(Path(folder)) if path.name != "__pycache__"]
    # A package's own folder changes whenever Python first writes its bytecode.
    return disk.digest([(path.name, path.suffix and path.lstat().st_mtime_ns) for path in entries])


def _without_the_checkout(paths: Iterable[str], checkout: Path) -> Iterator[str]:
    """A virtual environment may have been made in the project's own folder."""
    for path in paths:
        if Path(path) == checkout:
            yield from (str(checkout / part) for part in _PARTS_OF_A_VENV if (checkout / part).exists())
        else:
            yield path


def _outermost(paths: Iterable[str]) -> list[str]:
    distinct = set(paths)
    return sorted(path for path in distinct if distinct.isdisjoint(map(str, Path(path).parents)))


def _variables(tools: Toolchain, packages: list[str]) -> dict[str, str]:
    variables = common_variables(tools)
    if conda.is_conda(Path(sys.prefix)):
        variables |= conda.activation(Path(sys.prefix))
    variables["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), tools.search])
    if site.getusersitepackages() in packages:
        variables["PYTHONUSERBASE"] = site.getuserbase()
    found_unaided = pythons.site_folders(sys.executable)
    if added := [path for path in packages if path not in found_unaided]:
        variables["PYTHONPATH"] = os.pathsep.join(added)
    return variables
