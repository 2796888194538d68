"""The `sol-kernel` command."""

import asyncio
import json
import sqlite3
import tomllib
from contextlib import closing

import pytest
from support.model_server import Shell

from sol_kernel.api.commands import SUBCOMMANDS
from sol_kernel.cli import main
from sol_kernel.cli.init import project_file
from sol_kernel.domain.config_files import read_config

RECORD = {
    "schema_version": 1,
    "delegation_id": "d-0123456789ab",
    "selector": "openai/gpt-5-mini",
    "domain": "python",
    "difficulty": "unspecified",
    "outcome": "ship",
    "rounds": [{"round_index": 0}, {"round_index": 1}],
    "correction_count": 1,
    "cost_total": 0.25,
}


@pytest.fixture
def run(shop, monkeypatch, capsys):
    monkeypatch.chdir(shop.root)

    def call(*words, status=0):
        assert main([str(word) for word in words]) == status, capsys.readouterr()
        return "".join(capsys.readouterr())

    return call


@pytest.mark.parametrize("command", SUBCOMMANDS.values(), ids=list(SUBCOMMANDS))
def test_a_subcommands_help_has_its_summary_and_its_flags(command, capsys):
    with pytest.raises(SystemExit) as exited:
        main([command.name, "--help"])
    assert exited.value.code == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert command.summary in shown
    for option in command.options:
        assert option.flag in shown


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("packages", "required: action"),
        ("packages install", "install takes a folder"),
        ("packages list extra", "list takes neither"),
        ("forget", "required: ID"),
        ("review", "required: --out"),
        ("gc --keep-gb lots", "invalid float"),
        ("delegat", "Did you mean 'delegate'?"),
    ],
)
def test_a_usage_error_exits_with_2(line, words, capsys):
    with pytest.raises(SystemExit) as exited:
        main(line.split())
    assert exited.value.code == 2
    assert words in capsys.readouterr().err


@pytest.mark.slow
def test_the_demo_ships_and_catches(run):
    shown = run("demo")
    assert shown.index("+        raise NotImplementedError") < shown.index("Shipped") < shown.index("SCRIPTED")
    assert "cannot ship: original-tests-fail" in shown


@pytest.mark.exhaustive
@pytest.mark.slow
def test_the_demo_with_a_model(run, shop, server):
    shop.models({"any/coder": server.entry()})
    server.steps = [Shell("sed -i 's/price for/price * quantity for/' price.py")]
    assert "model: any/coder\n" in run("demo", "--model", "any/coder")


@pytest.mark.slow
def test_init_fits_the_project_and_overwrites_nothing(run, shop):
    shop.own_venv()
    shop.write({"package.json": '{"scripts": {"test": "node --test"}}'})
    (shop.root / "sol.toml").unlink()
    (shop.home / "config.toml").unlink()
    run("init")
    checks = tomllib.loads(shop.read("sol.toml"))["checks"]
    assert [check["argv"][0] for check in checks.values()] == [".venv/bin/python", "npm"]
    assert "the allowlist is empty" in run("doctor", status=1)
    assert run("init").count("Kept") == 2


@pytest.mark.slow
def test_doctor_finds_old_failures_and_a_tampered_ledger(run, shop):
    assert 'known_failures = [\n  "tests/test_price.py::test_quantities",\n]' in run("doctor")
    with closing(sqlite3.connect(shop.home / "data/ledger.sqlite")) as db:
        db.executescript("DROP TRIGGER events_stay; UPDATE events SET at = 0 WHERE seq = 1")
    assert "ledger: event 1 was edited" in run("doctor", status=1)
    assert "Freed" in run("gc", "--keep-gb", 0)


@pytest.mark.slow
def test_doctor_gives_the_whole_list_of_known_failures_to_paste(run, shop):
    many = "import pytest\n@pytest.mark.parametrize('n', range(300))\ndef test_many(n):\n    assert n < 0\n"
    shop.write({"tests/test_many.py": many})
    shop.check([shop.python, "-m", "pytest", "-q", "--tb=no"], known_failures=["test_quantities"])
    said = run("doctor")
    listed = tomllib.loads(said[said.index("known_failures = [") : said.index("\n]") + 2])["known_failures"]
    assert listed == ["test_quantities", *(f"tests/test_many.py::test_many[{n}]" for n in range(300))]
    assert "in place of" in said


def test_import_twice_adds_nothing(run, shop):
    (shop.home / "config.toml").unlink()
    prior = {"default": "a/b", "rules": [{"domain": "python", "difficulty": "*", "model": "a/c"}]}
    config = {"allowlist": ["a/b", "a/c"], "review_model": "a/c", "routing_prior": prior}
    (shop.outside / "config.json").write_text(
        json.dumps({**config, "verification_commands": {"lint": ["ruff", "check"]}})
    )
    unpriced = {key: value for key, value in RECORD.items() if key != "cost_total"} | {"delegation_id": "d-2"}
    lines = [json.dumps(RECORD), "{oops", json.dumps({**RECORD, "schema_version": 2}), "", "[]", json.dumps(unpriced)]
    (shop.outside / "episodes.jsonl").write_bytes(("\ufeff" + "\r\n".join(lines)).encode())
    said = run("import", shop.outside)
    assert said.count("skipped") == 3
    assert ":3: skipped: unknown schema_version 2" in said
    assert "Imported 2" in said
    files = shop.digest()
    head = shop.sol.services.ledger.head()
    assert "Imported 0 episodes; 2 were there" in run("import", shop.outside)
    assert shop.digest() == files
    assert shop.sol.services.ledger.head() == head
    assert read_config(shop.home / "config.toml").routing_prior.rules[0].model == "a/c"
    assert list(tomllib.loads(shop.read("sol.toml"))["checks"]) == ["unit", "lint"]
    assert [(row.cost, row.difficulty, row.corrections) for row in shop.sol.corpus().rows] == [
        (0.25, None, 1),
        (None, None, 1),
    ]
    assert shop.sol.episode("d-2").outcome == "ship"
    run("review", "d-2", "--out", "imported.html")


@pytest.mark.slow
def test_the_skill_installs_loads_and_goes(run, shop, kernel):
    run("skill", "install", "--agent-dir", shop.outside)
    skill = shop.outside / "skills/sol-delegate"
    assert "unrecorded-manual-delegation" in (skill / "SKILL.md").read_text()
    kernel.run(f"import sys; sys.path.append('{skill}/src'); import sol_delegate")
    assert "local/script" in kernel.run("%preflight")
    run("skill", "remove", "--agent-dir", shop.outside)
    assert not skill.exists()
    (skill / "mine").mkdir(parents=True)
    assert "not installed by sol-kernel" in run("skill", "install", "--agent-dir", shop.outside, status=1)


def test_packages(run, request):
    assert "py-refactor (private" in run("packages", "install", request.config.rootpath / "examples/py-refactor")
    assert "renamer: find_name, rename" in run("packages", "list")
    assert "Did you mean 'py-refactor'" in run("packages", "remove", "py-refactr", status=1)
    run("packages", "remove", "py-refactor")
    assert "No package" in run("packages", "list")


@pytest.mark.slow
def test_doctor_shows_why_files_do_not_load_and_does_not_excuse_them(run, shop):
    shop.write({"src/shop/__init__.py": "from shop._version import VERSION\n"})
    said = run("doctor", status=1)
    assert "No module named 'shop._version'" in said
    assert "known_failures" not in said
    shop.write({"tests/test_other.py": "def test_passes(): pass\ndef test_fails(): assert 0\n"})
    assert 'known_failures = [\n  "tests/test_other.py::test_fails",\n]' in run("doctor", status=1)


def test_doctor_fails_where_every_test_skips(run, shop):
    shop.write({"tests/conftest.py": "import pytest\ndef pytest_runtest_setup():\n    pytest.skip('no database')\n"})
    assert "no database" in run("doctor", status=1)


def test_forget(run, quick):
    episode, _ = asyncio.run(quick.run())
    assert f"Forgot the text and the files of {episode.id}" in run("forget", episode.id)
    assert "ledger: intact" in run("doctor", status=1)
    assert "no episode 'ep-0'" in run("forget", "ep-0", status=1)


@pytest.mark.parametrize(
    ("files", "checks"),
    [
        ({"go.mod": "", "Makefile": "test:\n"}, {"unit": ["go", "test", "./..."]}),
        ({"package.json": '{"scripts": {"test": "echo no"}}', "Makefile": "test:\n"}, {"unit": ["make", "test"]}),
        ({"pytest.ini": ""}, {"unit": ["python3", "-m", "pytest", "-q"]}),
        (
            {"Cargo.toml": "", "package.json": '{"scripts": {"test": "jest"}}'},
            {"node": ["npm", "test"], "rust": ["cargo", "test", "--offline"]},
        ),
    ],
)
def test_init_proposes_a_check_for_each_tool(tmp_path, files, checks):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    written = tomllib.loads(project_file(tmp_path, tmp_path))["checks"]
    assert {name: check["argv"] for name, check in written.items()} == checks
