"""The config files, as people really save them."""

import pytest
from support.shop import refused

from sol_kernel.domain.config_files import read_config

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
        (b"allowlist = 1.5", "Expected `array`"),
        (b'allowlist = ["a/b", "a/c"]\n[models."a/b"]\n[models."a/c"]\nargv = 1.5', "'a/c'"),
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
