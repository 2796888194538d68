"""Whether the model that answered is the one that was asked for, under another of its names."""

from __future__ import annotations

import re
from dataclasses import dataclass

from sol_kernel.workers.endpoints import provider_of
from sol_kernel.workers.pricing import published_model

_RELEASE = re.compile(r"[-@:](\d{8}|\d{4}-\d\d-\d\d|\d{3,4})$")
_PACKAGING = re.compile(r"(\.gguf|\[\w+\])$")
_LATEST = re.compile(r"[-@:]latest$")
_BEDROCK_ID = re.compile(r"(?:[a-z-]+\.)?anthropic\.(claude-.+?)(?:-v\d+(?::\d+)?)?")
_OPENROUTER_ROUTE = re.compile(r":(free|nitro|floor|exacto|online)$")
_SEPARATOR = re.compile(r"[-._: ]")


@dataclass(frozen=True, kw_only=True)
class _Name:
    """A name without its spelling: `claude-4.5-sonnet` and `claude-sonnet-4-5` have the same words and version."""

    text: str
    words: tuple[str, ...]
    version: tuple[str, ...]
    release: str | None
    is_latest: bool

    def reads_as(self, other: _Name) -> bool:
        return self.words == other.words and self.version == other.version


def _parse(name: str) -> _Name:
    text = _PACKAGING.sub("", name.rpartition("/")[2].casefold())
    if on_bedrock := _BEDROCK_ID.fullmatch(text):
        text = on_bedrock[1]
    release = _RELEASE.search(text)
    parts = _SEPARATOR.split(_LATEST.sub("", _RELEASE.sub("", text)))
    version = [part for part in parts if part.isdigit()]
    if version[1:] == ["0"]:
        version.pop()
    return _Name(
        text=text,
        words=tuple(sorted(part for part in parts if not part.isdigit())),
        version=tuple(version),
        release=release[1].replace("-", "") if release else None,
        is_latest=bool(_LATEST.search(text)),
    )


def is_same_model(selector: str, served: str) -> bool:
    """A dated release of a model is the same model, whichever of the two names has the date. Two releases are not."""
    provider = provider_of(selector)
    if provider == "openrouter":
        selector = _OPENROUTER_ROUTE.sub("", selector)
        served = _OPENROUTER_ROUTE.sub("", served)
    asked = _parse(selector)
    got = _parse(served)
    if asked.release and got.release and asked.release != got.release:
        return False
    if asked.reads_as(got):
        return True
    # `gemini-flash-latest` stands for some version. In Ollama's `qwen:latest` the word is only the default tag.
    if asked.is_latest and ":" not in asked.text and not asked.version and asked.words == got.words:
        return True
    return _is_published_alias(asked, got, may_be_deployment=provider == "azure")


def _is_published_alias(asked: _Name, got: _Name, *, may_be_deployment: bool) -> bool:
    entry = published_model(asked.text, None)
    if not entry:
        return may_be_deployment  # its owner may call it anything, so the name promises no model
    if entry is not published_model(got.text, None):
        return False
    # One entry may also cover different models that have one price, such as a model and its `-codex`.
    own_name = _parse(entry.id)
    if not got.reads_as(own_name):
        return False
    return may_be_deployment or (set(asked.words) <= set(got.words) and asked.version in ((), got.version))
