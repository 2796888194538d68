"""Aliases, retirements and the models that `init` offers."""

import re
import tomllib

import pytest
from pydantic_ai.providers import _model_deprecations
from support.shop import refused

from sol_kernel.cli import init
from sol_kernel.domain.config import Model
from sol_kernel.domain.rounds import Usage
from sol_kernel.workers import retirements
from sol_kernel.workers.aliases import is_same_model
from sol_kernel.workers.builtin import worker
from sol_kernel.workers.pricing import priced

KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY")


@pytest.mark.parametrize(
    ("selector", "served"),
    [
        ("openrouter/anthropic/claude-haiku-4.5", "anthropic/claude-4.5-haiku-20251001"),
        ("openrouter/qwen/qwen3-coder:nitro", "qwen/qwen3-coder"),
        ("anthropic/claude-opus-4-0", "claude-opus-4-20250514"),
        ("anthropic/claude-haiku-4-5", "us.anthropic.claude-haiku-4-5-20251001-v1:0"),
        ("vertex/claude-haiku-4-5@20251001", "claude-haiku-4-5-20251001"),
        ("google/gemini-flash-latest", "gemini-3.8-flash"),
        ("mistral/mistral-large-latest", "mistral-large-2411"),
        ("openai/gpt-5.6", "gpt-5.6-sol"),
        ("azure/team-deployment", "gpt-6-luna"),
        ("ollama/coder", "coder:latest"),
        ("local/coder", "/models/coder.gguf"),
    ],
)
def test_another_name_of_the_model_is_the_same_model(selector, served):
    assert is_same_model(selector, served)


@pytest.mark.parametrize(
    ("selector", "served"),
    [
        ("anthropic/claude-sonnet-5-5", "claude-haiku-5-5"),
        ("anthropic/claude-sonnet-5-5", "claude-sonnet-5"),
        ("anthropic/claude-sonnet-5", "claude-sonnet-5-5"),
        ("anthropic/claude-opus-4-5", "claude-opus-5-4"),
        ("openai/gpt-5", "gpt-5-codex"),
        ("openai/gpt-5-codex", "gpt-5"),
        ("openai/gpt-4o", "gpt-4o-mini"),
        ("openai/gpt-4o-2024-05-13", "gpt-4o-2024-08-06"),
        ("google/gemini-flash-latest", "gemini-3.5-flash-lite"),
        ("azure/gpt-6.1-terra", "gpt-6-luna"),
        ("ollama/qwen3:32b", "qwen3:8b"),
        ("any/team-deployment", "gpt-6-luna"),
    ],
)
def test_a_different_model_is_not(selector, served):
    assert not is_same_model(selector, served)


@pytest.mark.parametrize(("provider", "table"), retirements._TABLE_OF_PROVIDER.items())
def test_retirements_are_those_of_the_library(provider, table):
    rows = getattr(_model_deprecations, table).items()
    theirs = {name: (row.retirement_date, row.replacement) for name, row in rows if row.retirement_date}
    assert {name: (row.date, row.replacement) for name, row in retirements.retirements(provider).items()} == theirs


async def test_preflight_warns_of_each_retired_model(quick, server):
    quick.models(dict.fromkeys(["openai/o1-mini", "openai/gpt-4-32k", "openai/coder"], server.entry()))
    warnings = re.findall(r"model-retired: (\S+)", str(await quick.sol.preflight()))
    assert warnings == ["openai/o1-mini", "openai/gpt-4-32k"]


@pytest.mark.parametrize(
    ("selector", "reason"),
    [("bedrock/m", "sol-kernel[bedrock]"), ("vertex/m", "sol-kernel[vertex]"), ("azure/m", "AZURE_OPENAI_ENDPOINT")],
)
async def test_preflight_says_what_a_cloud_lacks(quick, monkeypatch, selector, reason):
    monkeypatch.setattr(worker, "_LIBRARY_OF_EXTRA", {"bedrock": "absent_library", "vertex": "absent.library"})
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT", raising=False)
    quick.models({selector: {}})
    with refused("no-usable-model", reason):
        await quick.sol.preflight()


@pytest.mark.parametrize("selector", init._SUGGESTED)
def test_a_suggested_model_is_priced_and_has_no_retirement_date(selector):
    provider, _, name = selector.partition("/")
    assert priced(selector, Model(), Usage(input=1000, output=1000)).cost > 0
    assert provider == "openrouter" or name not in retirements.retirements(provider)


def test_init_offers_the_providers_whose_keys_are_set_and_allows_none(monkeypatch):
    def offered():
        return set(re.findall(r'^    # "(\w+)/', init.config_file(), re.MULTILINE))

    for name in KEYS:
        monkeypatch.delenv(name, raising=False)
    assert offered() == {"openai", "anthropic", "google", "openrouter", "ollama"}
    without_keys = init.config_file()
    monkeypatch.setenv("GEMINI_API_KEY", "dummy-6620")
    assert offered() == {"google", "ollama"}
    assert "dummy-6620" not in init.config_file()
    assert tomllib.loads(init.config_file()) == {"allowlist": []}
    assert init.is_untouched(without_keys)
    assert not init.is_untouched(without_keys.replace('# "ollama', '"ollama'))
