"""A slip in an owned path or in an id costs nothing."""

import pytest
from support.shop import PRICE, refused

from sol_kernel.lifecycle import open as opening
from sol_kernel.lifecycle.mistyped import require_no_slip
from sol_kernel.workspace.objects import Entry
from sol_kernel.workspace.store import Store

FILES = ("price.py", "tax.py", "test_price.py", "tests/test_max.py", "src/shop/orders.py", "src/shop/__init__.py")


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("slips") / "store")
    store.create()
    tree = store.edit(store.put(b"", "tree"), dict.fromkeys(FILES, Entry(0o100644, store.put(b""))))
    yield lambda path, task="Do it.", owns=(): require_no_slip(store, tree, path, task=task, owns=owns)
    store.close()


@pytest.mark.parametrize(
    ("typed", "fix"),
    [
        ("pirce.py", "'price.py'"),
        ("prce.py", "'price.py'"),
        ("prices.py", "'price.py'"),
        ("prive.py", "'price.py'"),
        ("txa.py", "'tax.py'"),
        ("price.pyy", "'price.py'"),
        ("price", "'price.py'"),
        ("test-price.py", "'test_price.py'"),
        ("test/test_max.py", "'tests/test_max.py'"),
        ("scr/shop/*.py", "'src/shop/*.py'"),
        ("orders.py", "'src/shop/orders.py'"),
        ("odrers.py", "'src/shop/orders.py'"),
        ("src/orders.py", "'src/shop/orders.py'"),
        ("price.py,tax.py", "price.py tax.py"),
        ("price.py tax.py", "price.py tax.py"),
        ("price.py,", "itself: price.py"),
        ("src/shop/*.py,tests", "'src/shop/*.py' tests"),
    ],
)
def test_a_slip_is_refused_with_its_fix(check, typed, fix):
    with refused("bad-input", fix):
        check(typed)


@pytest.mark.parametrize(
    "path",
    [
        "test_price2.py",
        "price_v2.py",
        "_price.py",
        "price.pyi",
        "max.py",
        "tests/test_tax.py",
        "tests/price.py",
        "src/__init__.py",
        "price/__init__.py",
        "docs/**",
        "a, b.txt",
    ],
)
def test_a_new_file_can_be_owned(check, path):
    assert check(path) is None


def test_naming_a_path_in_the_task_insists_on_it(check):
    assert check("prices.py", "Create `prices.py`.") is None
    assert check("src/shop/order.py", "Add order.py.") is None
    assert check("prices.py", owns=["price.py", "prices.py"]) is None
    assert check("test/test_max.py", "Move them to test/.") is None
    with refused("bad-input"):
        check("test/test_max.py", "Mend the test.")
    with refused("bad-input"):
        check("prices.py", "Mend old_prices.py.")


async def test_nothing_is_opened_for_a_slip(quick):
    with refused("bad-input", PRICE):
        await quick.start(owns="src/shop/pirce.py")
    assert not quick.sol.episodes()


async def test_the_start_of_an_id_must_be_unique(quick, monkeypatch):
    names = iter(["ep-c1533d88", "ep-c1539999"])
    monkeypatch.setattr(opening, "new_id", lambda _: next(names))
    first, _ = await quick.run(check="none")
    await quick.run(check="none")
    for typed in ("c1533d88", " EP-C1533 ", "c1533"):
        assert quick.sol.episode(typed) == first
    with refused("bad-input", "ep-c1533d88", "ep-c1539999"):
        quick.sol.episode("c153")
    for typed in ("ep-c", "", "ep-*", "d88"):
        with refused("unknown-episode"):
            quick.sol.episode(typed)
