"""A slow pandas function, data with a value that must stay private, and versions that a worker might write."""

import shlex

import numpy as np
import pandas as pd

PRIVATE = "Zebulon-"
HEAD = "import pandas as pd\n\n\n"
RIGHT = f"""{HEAD}def spend(orders):
    totals = orders.groupby("customer")["amount"].sum()
    missing = orders["amount"].isna().groupby(orders["customer"]).any()
    totals = totals.mask(missing)
    return pd.Series(dict(totals.items()), dtype=float)
"""
SKIPS_NAN = f"""{HEAD}def spend(orders):
    return pd.Series(dict(orders.groupby("customer")["amount"].sum().items()), dtype=float)
"""


def spend(orders):
    totals = {}
    for _, order in orders.dropna(subset="customer").iterrows():
        totals[order["customer"]] = totals.get(order["customer"], 0.0) + order["amount"]
    return pd.Series(dict(sorted(totals.items())), dtype=float)


def orders(rows, *, missing=0):
    random = np.random.default_rng(1)
    customers = [f"{PRIVATE}{number}" for number in random.integers(0, rows // 20 + 1, rows)]
    frame = pd.DataFrame({"customer": customers, "amount": random.uniform(1, 90, rows).round(2)})
    frame.loc[: missing - 1, "amount"] = np.nan
    return frame


def writing(source, file="cell.py"):
    """A worker's script."""
    return f"printf %s {shlex.quote(source)} > {file}"
