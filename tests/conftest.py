import compileall
import importlib
import os
import random
import re
import shutil
import sys
import venv
from collections import Counter
from pathlib import Path

import pytest
from support.kernel import Kernel
from support.model_server import ModelServer
from support.place import Place
from support.shop import Shop

from sol_kernel import Episode, Refusal
from sol_kernel.base import runtime
from sol_kernel.lifecycle import registry
from sol_kernel.sandbox.probe import find_sandbox

BACKENDS = ["seatbelt", "bubblewrap"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]
HAS_FAILED = pytest.StashKey()
SAMPLING_STEP = 3


@pytest.fixture
def tidied(tmp_path, request):
    """A run writes over 1 GB, which pytest would spend a minute on deleting three runs later.

    The folder itself stays, so that no later test gets the same path.
    """
    yield
    if HAS_FAILED not in request.node.stash:
        for folder in filter(os.path.isdir, tmp_path.glob("*")):  # rmtree would wait for ever on a named pipe
            shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(autouse=True)
def own_home(tidied, tmp_path, monkeypatch):
    """No test sees the user's config, keys or git settings."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL", "_API_BASE", "_CUSTOM_HEADERS")) or name.startswith(
            ("RLM_", "GIT_", "PRIME_AGENT")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SOL_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    yield
    for services in registry.living_services():
        for episode in list(services.running):
            runtime.block(Episode(services.checkout, services.places, episode).cancel())
        registry.let_go(services)


@pytest.fixture(scope="session")
def small_venv(tmp_path_factory):
    """A real environment with pytest alone, made without the network."""
    root = tmp_path_factory.mktemp("environment") / "venv"
    venv.create(root, symlinks=True)
    site = root / f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        source = Path(importlib.import_module(name).__file__).parent
        shutil.copytree(source, site / name, ignore=shutil.ignore_patterns("__pycache__", "styles"))
    for lexer in (site / "pygments/lexers").glob("[!_]*.py"):
        if lexer.stem not in ("python", "diff"):
            lexer.unlink()
    shutil.copytree(Path(importlib.import_module("pygments.styles").__file__).parent, site / "pygments/styles")
    shutil.copy(Path(pytest.__file__).parent.parent / "py.py", site)
    compileall.compile_dir(site, quiet=2)
    return root


@pytest.fixture
def shop(tmp_path, small_venv):
    return Shop(tmp_path, small_venv)


@pytest.fixture
def quick(shop):
    """The shop with a check that needs no test runner, for tests that are not about evidence."""
    shop.check(["grep", "-q", "price \\* qty", "src/shop/price.py"])
    return shop


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    leave_the_second_backend_to_the_slow_suite(items)
    sample_the_slow_cases(items)


def sample_the_slow_cases(items):
    """CI has time for only some of a `sampled` test's cases. Of two or three, it runs the first alone."""
    seen = Counter()
    for item in items:
        if item.get_closest_marker("sampled") and item.get_closest_marker("slow"):
            if seen[item.function] % SAMPLING_STEP:
                item.add_marker(pytest.mark.exhaustive)
            seen[item.function] += 1


def leave_the_second_backend_to_the_slow_suite(items):
    """The main suite tries it only in the sandbox's own tests."""
    for item in items:
        chosen = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
        if chosen == BACKENDS[1] and item.path.parent.name != "sandbox":
            item.add_marker(pytest.mark.slow)


@pytest.fixture(params=BACKENDS)
def backend(request, shop, tmp_path_factory):
    try:
        runtime.block(find_sandbox(request.param, tmp_path_factory.getbasetemp() / "probe"))
    except Refusal as refusal:
        pytest.skip(f"no-{request.param}-sandbox: {refusal.problem}")
    shop.configure(sandbox={"backend": request.param})
    return request.param


@pytest.fixture
async def place(backend, tmp_path, tmp_path_factory):
    return Place(await find_sandbox(backend, tmp_path_factory.getbasetemp() / "probe"), tmp_path.resolve())


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def kernel(shop):
    with Kernel(shop.root) as running:
        yield running


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI names, in SOL_TEST_REQUIRE, the programs whose absence is a failure and not a skip."""
    report = yield
    required = set(os.environ.get("SOL_TEST_REQUIRE", "").split())
    if report.skipped and required.intersection(re.findall(r"[\w-]+", report.longrepr[2])):
        report.outcome = "failed"
    if report.failed:
        item.stash[HAS_FAILED] = True
    return report


@pytest.fixture
def rng(request):
    """Seeded with 0, unless the test has seeds as indirect parameters."""
    return random.Random(getattr(request, "param", 0))
