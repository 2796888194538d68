import os
import shutil

import pytest
from support.shop import command, refused

from sol_kernel.config import Prior, Rule, read_config
from sol_kernel.routing.rules import by_default, by_rule

CLEAN = """allowlist = ["local/a", "local/b"]
[routing_prior]
default = "local/b"
[models."local/a"]
worker = "command"
argv = ["sh", "-c", " true "]
"""


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("allowlist", "AllowList").replace("routing_prior", "Routing-Prior"),
        CLEAN.replace('"command"', '" Command"')
        .replace('"local/a"', '" local/a "')
        .replace('= "local/b"', '= "Local/B"'),
    ],
)
def test_config_as_people_save_it(tmp_path, typed):
    (tmp_path / "clean").write_text(CLEAN)
    (tmp_path / "typed").write_bytes(typed.encode())
    assert read_config(tmp_path / "typed") == read_config(tmp_path / "clean")
    assert read_config(tmp_path / "typed").models["local/a"].argv[2] == " true "


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"allowlist = [", "config.toml"),
        (b"", "allowlist"),
        (b"allowlist = []", "no default"),
        (b'allowlist = "a/b"', "Expected `array`"),
        (b'allowlist = ["gpt-5"]', "provider/model"),
        (b'allowlist = ["a/b", "a/b"]', "twice"),
        (b'alowlist = ["a/b"]', "Did you mean 'allowlist'"),
        (b'allowlist = ["a/b"]\nreview_model = "a/c"', "not in the allowlist"),
        (b'allowlist = ["a/b"]\n[routing_prior]\nrules = [{model = "a/c"}]', "Did you mean 'a/b'"),
        (b'allowlist = ["a/b"]\n[models."a/b"]\nworker = "comand"', "Did you mean 'command'"),
        (b'allowlist = ["a/b"]\n[models."a/b"]\nworker = "command"', "needs argv"),
        (b'allowlist = ["a/b"]\n[models."a/b"]\nkey_env = "sk-1234"', "not give the key"),
        ('allowlist = ["a/b"]'.encode("utf-16"), "UTF-8"),
    ],
)
async def test_bad_config_names_the_file_and_the_fix(quick, text, words):
    (quick.home / "config.toml").write_bytes(text)
    with refused("config-invalid", quick.home / "config.toml", words):
        await quick.sol.preflight()


async def test_missing_config(quick):
    (quick.home / "config.toml").unlink()
    with refused("config-missing", "sol-kernel init"):
        await quick.sol.preflight()


async def test_a_clone_cannot_widen_the_sandbox(quick):
    quick.write({"sol.toml": '[sandbox]\nnetwork = true\n[checks.unit]\nargv = ["true"]\n'})
    with refused("config-invalid", "sol.toml", "unknown key 'sandbox'"):
        await quick.sol.preflight()
    (private := quick.outside / "tool").write_text("#!/bin/sh\n")
    private.chmod(0o755)
    quick.check([str(private)])
    with refused("check-cannot-start", "cannot see"):
        await quick.sol.preflight()


async def test_unusable_models_are_dropped_and_none_left_is_refused(quick):
    quick.models({"openai/gpt-5-mini": {}, "x/y": {}, "local/gone": {"worker": "command", "argv": ["no-such-tool"]}})
    with refused("no-usable-model", "OPENAI_API_KEY", "base_url", "no-such-tool"):
        await quick.sol.preflight()
    quick.models({"openai/gpt-5-mini": {}, "local/script": command("fix")})
    _, packet = await quick.run()
    assert (packet.facts["model"], packet.facts["routing"]["candidates"]) == ("local/script", ["local/script"])
    assert "model-dropped" in packet.degradations
    with refused("no-usable-model", "OPENAI_API_KEY"):
        await quick.start(model="openai/gpt-5-mini")


@pytest.mark.parametrize("argv", [["no-such-runner"], [".venv/bin/python"], ["./README.md"], ["pytest -q"]])
async def test_a_check_that_cannot_start_is_refused(quick, argv):
    quick.check(argv)
    with refused("check-cannot-start", "sol.toml", argv[0]):
        await quick.sol.preflight()


async def test_an_environment_without_pytest_is_refused(shop):
    shutil.rmtree(shop.own_venv() / "pytest")
    with refused("check-cannot-start", "Install pytest"):
        await shop.sol.preflight()


@pytest.mark.parametrize(
    ("stub", "words"),
    [
        ("echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1", "uid map"),
        (
            'cd "$(dirname "$0")"; while [ "$1" != -- ]; do shift; done; shift; exec "$@"',
            "did not stop an outside read",
        ),
    ],
)
async def test_a_sandbox_that_does_not_confine_is_not_used(quick, monkeypatch, stub, words):
    (quick.outside / "bwrap").write_text(f"#!/bin/sh\n{stub}\n")
    (quick.outside / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{quick.outside}:{os.environ['PATH']}")
    quick.configure(sandbox={"backend": "bubblewrap"})
    with refused("no-sandbox", words):
        await quick.sol.preflight()


@pytest.mark.parametrize("backend", ["landlock"], indirect=True)
async def test_falling_back_is_named(quick, backend, monkeypatch):
    (quick.outside / "bwrap").symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", f"{quick.outside}:{os.environ['PATH']}")
    quick.configure(sandbox={"backend": "auto"})
    report = await quick.sol.preflight()
    assert (report.sandbox, "sandbox-fallback" in report.degradations) == ("landlock", True)


PRIOR = Prior("m/b", (Rule("m/d", "python", "hard"), Rule("m/c", "Python"), Rule("m/a", "docs", "easy")))


@pytest.mark.parametrize(
    ("survivors", "domain", "difficulty", "expected"),
    [
        ("abcd", "python", "hard", ("m/d", "rule 1")),
        ("abc", "python", "hard", ("m/c", "rule 2")),
        ("abcd", "python", None, ("m/c", "rule 2")),
        ("abcd", "docs", None, ("m/b", "the default")),
        ("abcd", None, "hard", ("m/b", "the default")),
        ("ad", "python", "easy", ("m/a", "first usable model")),
    ],
)
def test_rules_then_the_default_then_the_first_survivor(survivors, domain, difficulty, expected):
    models = [f"m/{letter}" for letter in survivors]
    decision = by_rule(PRIOR, models, domain, difficulty) or by_default(PRIOR, models)
    assert (decision.model, decision.reason, len(decision.candidates)) == (*expected, len(models))
