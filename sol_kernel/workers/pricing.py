"""Dollars from tokens: the operator's price, else the published one, else unknown."""

from __future__ import annotations

from msgspec.structs import replace

from sol_kernel.domain.config import Model
from sol_kernel.domain.rounds import Usage


def priced(selector: str, model: Model, usage: Usage) -> Usage:
    if usage.input is None or usage.output is None:
        return usage
    read, written, price = usage.cache_read or 0, usage.cache_write or 0, model.price
    if price and price.input is not None and price.output is not None:
        read_rate, write_rate = (
            price.input if rate is None else rate for rate in (price.cache_read, price.cache_write)
        )
        millionths = usage.input * price.input + usage.output * price.output + read * read_rate + written * write_rate
        return replace(usage, cost=millionths / 1e6)
    import genai_prices

    provider, _, name = selector.partition("/")
    tokens = genai_prices.Usage(
        input_tokens=usage.input + read + written,
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=usage.output,
    )
    try:
        return replace(usage, cost=float(genai_prices.calc_price(tokens, name, provider_id=provider).total_price))
    except LookupError:
        return usage
