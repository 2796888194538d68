import os
import shutil

import pytest
from support.shop import command, refused


async def test_a_clone_cannot_widen_the_sandbox(quick):
    quick.write({"sol.toml": '[sandbox]\nnetwork = true\n[checks.unit]\nargv = ["true"]\n'})
    with refused("config-invalid", "sol.toml", "unknown key 'sandbox'"):
        await quick.sol.preflight()
    private = quick.outside / "tool"
    private.write_text("#!/bin/sh\n")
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
    assert packet.facts["model"] == "local/script"
    assert packet.facts["routing"]["candidates"] == ["local/script"]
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
    assert report.sandbox == "landlock"
    assert "sandbox-fallback" in report.degradations
