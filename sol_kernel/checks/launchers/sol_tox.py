"""A plugin for tox 4, loaded inside the sandbox. tox then runs its commands in the environments as they were built."""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path
from typing import Any

try:
    from tox.plugin import impl  # type: ignore[import-not-found]
except ImportError:  # tox 3 loads the same entry points, and has other hooks

    def impl(**_: bool) -> Any:
        return lambda hook: None


# What makes a runner report, and what keeps a tool offline. tox would drop these.
_PASSED = re.compile(r"(?:SOL|PYTEST|GIT|UV|CARGO|RUSTUP|COREPACK|YARN|p?npm_config)_\w+|GO[A-Z]+")
_JOINED = {"PYTHONPATH": os.pathsep, "PYTEST_ADDOPTS": " ", "NODE_OPTIONS": " "}  # with the project's own value


class _AsBuilt:
    """Goes before one of tox's runners. It never creates, cleans or installs, and writes nothing in the environment."""

    env_dir: Path

    def setup(self) -> None:
        if not self.env_python().exists():
            self._report_missing()
        self._paths = [self.env_bin_dir()]

    def _report_missing(self) -> None:
        from tox.tox_env.errors import Fail, Skip  # type: ignore[import-not-found]

        problem = f"could not find python interpreter {self.env_python()}"
        was_skipped = self.env_dir.name in os.environ.get("SOL_TOX_SKIPPED", "").split()  # on the user's machine
        raise Skip(problem) if was_skipped else Fail(problem)

    def env_bin_dir(self) -> Path:
        return self.env_dir / "bin"

    def env_python(self) -> Path:
        return self.env_bin_dir() / "python"

    def env_site_package_dir(self) -> Path:
        return next(self.env_dir.glob("lib/*/site-packages"), self.env_dir / "lib")

    @property
    def environment_variables(self) -> dict[str, str]:
        variables: dict[str, str] = dict(super().environment_variables)  # type: ignore[misc]
        for name, value in os.environ.items():
            if _PASSED.fullmatch(name):
                variables.setdefault(name, value)
        for name, separator in _JOINED.items():
            ours = os.environ.get(name, "")
            theirs = variables.get(name, "").replace(ours, "").strip(separator)
            # The first folder of a path wins, and the last option.
            parts = [ours, theirs, os.environ.get("SOL_TOX_SOURCES")] if name == "PYTHONPATH" else [theirs, ours]
            if any(parts):
                variables[name] = separator.join(part for part in parts if part)
        return variables


@impl(trylast=True)  # type: ignore[untyped-decorator]
def tox_register_tox_env(register: Any) -> None:
    for name in list(register.env_runners):
        runner = register.runner(name)
        if not issubclass(runner, _AsBuilt):  # tox may call this hook twice
            register.add_run_env(type(runner)(runner.__name__, (_AsBuilt, runner), {}))


@impl(trylast=True)  # type: ignore[untyped-decorator]
def tox_add_env_config(env_conf: Any, state: Any) -> None:
    from tox.config.loader.memory import MemoryLoader  # type: ignore[import-not-found]

    folder = Path(tempfile.mkdtemp(prefix="tox-"))
    for name in ("log", "tmp"):
        (folder / name).mkdir()
    env_conf.loaders.insert(0, MemoryLoader(env_log_dir=folder / "log", env_tmp_dir=folder / "tmp"))
