"""Dollars from tokens: the operator's price, else the published one, else unknown."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from sol_kernel.domain.config import Model
from sol_kernel.domain.rounds import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_TOKENS_PER_PRICE = 1e6


def priced(selector: str, model: Model, usage: Usage) -> Usage:
    """Returns the usage with its cost, or unchanged if its tokens or the price are unknown."""
    if usage.input is None or usage.output is None:
        return usage
    read = usage.cache_read or 0
    written = usage.cache_write or 0
    price = model.price
    if price and price.input is not None and price.output is not None:
        read_rate = price.input if price.cache_read is None else price.cache_read
        write_rate = price.input if price.cache_write is None else price.cache_write
        total = usage.input * price.input + usage.output * price.output + read * read_rate + written * write_rate
        return replace(usage, cost=total / _TOKENS_PER_PRICE)

    import genai_prices

    provider, _, name = selector.partition("/")
    tokens = genai_prices.Usage(
        input_tokens=usage.input + read + written,
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=usage.output,
    )
    try:
        published = genai_prices.calc_price(tokens, name, provider_id=provider)
    except LookupError:
        return usage
    return replace(usage, cost=float(published.total_price))


def published_model(name: str, provider: str | None) -> ModelInfo | None:
    """Returns what genai-prices has on a model. With no provider, that is the entry of the model's maker."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(name, None, provider, None)[1]
    except LookupError:
        return None
