"""Completion, by itself and in real shells."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support.command import Screen
from support.shop import command

from sol_kernel.cli import main


@pytest.fixture
def offered(shop, monkeypatch, capsys):
    monkeypatch.chdir(shop.root)

    def complete(line, *replaced):
        assert main(["__complete", "bash", f"sol-kernel {line}", *replaced]) == 0
        return capsys.readouterr().out.splitlines()

    return complete


def test_values_come_from_the_table_and_the_project(shop, offered):
    shop.models({"local/coder:7b": command("fix")})
    assert offered("ver") == ["verdict"]
    assert offered("verdict sh") == ["ship"]
    assert offered("wait --show d") == ["diff", "details"]
    assert offered("judge --check unit ") == ["unit", "none"]
    assert offered("delegate 'a --b' --require=conf", "conf") == ["confirmed"]
    assert offered("delegate x --model local/coder:", "") == ["7b"]
    assert offered("amend --accept ") == [":files"]
    assert offered("wait ") == []
    assert offered("nothing 'at ") == []


SHELLS = {
    "bash": (["bash", "--norc"], 'eval "$(sol-kernel completion bash)"'),
    "zsh": (["zsh", "-f"], 'autoload -U compinit; compinit -uD; eval "$(sol-kernel completion zsh)"'),
    "fish": (["fish", "--no-config", "--private"], "sol-kernel completion fish | source"),
}


@pytest.mark.slow
@pytest.mark.parametrize("shell", SHELLS)
async def test_a_shell_completes_at_a_tab(shop, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    episode, _ = await shop.run(check="none")
    shop.models({"local/coder:7b": command("fix")})
    argv, set_up = SHELLS[shell]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    lines = {
        "verd\tsh\tep\t": f"verdict ship {episode.id}",
        "delegate x --mod\tlocal/coder:\t--require=conf\t": "delegate x --model local/coder:7b --require=confirmed",
        "judge --owns READ\t": "judge --owns README.md",
    }
    with Screen(argv, shop.root, PATH=path, HOME=str(shop.outside)) as screen:
        screen.type(f"{set_up}; printf '%s-%s\\n' set up\n")
        screen.read(until="set-up")
        for keys, expected in lines.items():
            screen.type(f"sol-kernel {keys}\x01printf '%s+' \n")
            assert screen.read(until=expected.replace(" ", "+"))
