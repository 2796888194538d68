"""What is read of the commands that tox, nox and other wrappers run."""

import pytest

from sol_kernel.checks.commands import trace
from sol_kernel.checks.locate.tox_settings import expand

TREE = {
    "tox.ini": """\ufeff[tox]\r
envlist = py3{11,12}-{unit,site}
[base]
commands = bash prepare.sh
[testenv]
commands =
    {[base]commands}
    unit: {envpython} -m pytest \\
        {posargs:tests}
    site-!py312: python {toxinidir}/runtests.py
[testenv:{lint,style}]
commands = ruff check
""",
    "prepare.sh": "",
    "runtests.py": "",
    "new/tox.toml": '[env.types]\ncommands = [["mypy", {replace = "posargs"}]]\n',
    "noxfile.py": """
import nox
nox.options.sessions = ["tests"]
def check(session):
    session.run("python", "runtests.py", *session.posargs)
@nox.session(python=["3.11"])
def tests(session):
    check(session)
@nox.session(name="style", python=False)
def lint(session):
    session.run("ruff", "check")
""",
    "pixi.toml": '[tasks]\nfirst = "sh prepare.sh"\n[feature.ci.tasks]\ntest = {cmd="pytest", depends-on=["first"]}',
    "pyproject.toml": '[tool.pdm.scripts]\nall = {composite = ["unit -q"]}\nunit = {cmd = ["python", "runtests.py"]}\n',
    "hatch.toml": '[envs.ci.scripts]\nunit = ["sh prepare.sh"]\n',
    "justfile": "test: setup\n  ruff check\n\nsetup:\n  sh prepare.sh\n\nserve:\n  python runtests.py\n",
}


@pytest.mark.parametrize(
    ("command", "tools", "scripts", "environments"),
    [
        ("tox -e py311-unit", "pytest", "prepare.sh", "py311-unit"),
        ("tox run -epy311-site", "", "prepare.sh runtests.py", "py311-site"),
        ("env TOXENV=style tox", "ruff", "", "style"),
        ("tox", "pytest", "prepare.sh runtests.py", "py311-site py311-unit py312-site py312-unit"),
        ("tox -c new -e types", "mypy pytest", "", "types"),
        ("nox", "", "runtests.py", "tests"),
        ("nox -s style tests-3.11 -- -x", "ruff", "runtests.py", "tests-3.11"),
        ("pixi run -e ci test", "pytest", "prepare.sh", "ci"),
        ("pdm run all", "", "runtests.py", ""),
        ("hatch run ci:unit", "pytest", "prepare.sh", "ci"),
        ("conda run -n shop pytest -n 2", "pytest", "", "shop"),
        ("just test", "pytest ruff", "prepare.sh", ""),
    ],
)
def test_what_a_wrapper_runs(command, tools, scripts, environments):
    found = trace(command.split(), lambda path: TREE[path].encode() if path in TREE else None)
    assert {runner.name for runner in found.runners} & {"pytest", "ruff", "mypy"} == set(tools.split())
    assert found.scripts == set(scripts.split())
    assert sorted(wanted.name for wanted in found.environments if wanted.name) == environments.split()


def test_a_list_of_environments_is_expanded_within_a_limit():
    assert expand("py{310-311}, docs  # old\n lint") == ["py310", "py311", "docs", "lint"]
    assert len(expand("{a,b}" * 100)) <= 500
