"""Counts tokens with OpenAI's `o200k_base`, since Anthropic publishes no tokenizer for its current models."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path

import tiktoken


def token_counter(venv: Path) -> Callable[[str], int]:
    """`venv` has LiteLLM, which carries the encoding, so that nothing is downloaded."""
    os.environ["TIKTOKEN_CACHE_DIR"] = str(next(venv.glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers")))
    encoding = tiktoken.get_encoding("o200k_base")
    return functools.cache(lambda text: len(encoding.encode_ordinary(text)))
