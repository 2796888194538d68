"""What a worker is told of the user's values: types, shapes and column names, and samples only if they are shared."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from sol_kernel.base.fence import clip
from sol_kernel.live.cases import Call
from sol_kernel.live.gather.handover import Handover
from sol_kernel.live.values.schema import sample, schema

_MOST_CALLS_DESCRIBED = 5
_MOST_BYTES = 12_000
_NO_DATA_HERE = "The data is not in the workspace. To try your code, make some up, and keep scratch files in $TMPDIR."


def described(values: Iterable[tuple[str, object]], *, share: bool) -> str:
    """A list of named values."""
    lines = []
    for name, value in values:
        lines.append(f"- {name}: {schema(value)}")
        if share:
            lines.append(sample(value))
    return clip("\n".join(lines), _MOST_BYTES)


def about_variables(handover: Handover, *, share: bool) -> str:
    if not handover.variables:
        return _NO_DATA_HERE
    listing = described(handover.variables.items(), share=share)
    return f"These globals come from the notebook. Use them, and do not define them:\n{listing}\n{_NO_DATA_HERE}"


def about_a_rewrite(handover: Handover, calls: Sequence[Call], *, file: str, faster: float | None, share: bool) -> str:
    rules = [
        f"Rewrite `{handover.name}` in {file}, and keep its name and its signature.",
        "It will be compared with the old code on the user's inputs, and on empty, shuffled and duplicated ones, and "
        "ones with missing values. The result must be the same, with its types, dtypes, index and order. So must the "
        "class of any exception, the printed output, and any change to the arguments.",
    ]
    if faster:
        rules.append(f"It must be {faster:g} times as fast on its first call. A cache, or work at import, cannot help.")
    inputs = f"It is called with:\n{described(_arguments(calls), share=share)}"
    return "\n\n".join([" ".join(rules), inputs, about_variables(handover, share=share)])


def _arguments(calls: Sequence[Call]) -> Iterator[tuple[str, object]]:
    for number, call in enumerate(calls[:_MOST_CALLS_DESCRIBED], 1):
        for method, args, kwargs in [("", call.args, call.kwargs), *call.steps]:
            where = f"input {number}, then {method}()" if method else f"input {number}"
            yield from ((f"{where}, argument {place}", value) for place, value in enumerate(args, 1))
            yield from ((f"{where}, {name}", value) for name, value in kwargs.items())
