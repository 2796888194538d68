"""Patches, as the real `git am` takes them."""

import os

import pytest
from support.shop import PRICE, TASK, refused

AM = "git -c user.name=t -c user.email=t@example.invalid am -q"
AWKWARD_TASK = """[urgent] Préparer =?utf-8?q?x?= l'été
From: someone@example.invalid
---
diff --git a/README.md b/README.md
Index: README.md
From 0123456789012345678901234567890123456789 Mon Sep 17 00:00:00 2001
Subject: other
--- a/README.md
The end."""
AWKWARD_WORK = r"""
printf '\000\001\377' > blob.bin
mv src/shop/tax.py src/shop/levy.py
chmod +x README.md
printf 'caf\351 \n' > "$(printf 'caf\351 x.txt')"
printf 'no end' > bare.txt
ln -s README.md link
: > empty
rm tests/test_tax.py
echo SAID-BY-THE-MODEL
"""


def files_of(root):
    paths = [path for path in root.rglob("*") if ".git" not in path.parts and path.is_file()]
    return {path.relative_to(root): (path.read_bytes(), path.is_symlink(), os.access(path, os.X_OK)) for path in paths}


def apply_to_a_clone(shop, patch):
    clone = shop.outside / "clone"
    shop.sh(f"git clone -q . {clone} && cd {clone} && {AM} {patch}")
    return clone


@pytest.mark.parametrize("crlf", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_git_am_gives_the_files_that_a_ship_writes(shop, crlf):
    shop.write({"dos.txt": "a\r\nb\r\n"})
    shop.sh("save; git config user.name 'Zoë Z'; git config user.email zoe@example.invalid")
    script = AWKWARD_WORK + (r"printf 'a\r\nc\r\n' > dos.txt" if crlf else "")
    episode, _ = await shop.run(script, AWKWARD_TASK, owns=".", allow=["tests/test_tax.py"], check=False)
    patch = shop.sol.review(out=shop.outside / "work.PATCH")
    with refused("bad-input", "exists"):
        shop.sol.review(out=patch)
    clone = apply_to_a_clone(shop, patch)
    await episode.close("ship")
    assert files_of(clone) == files_of(shop.root)
    assert shop.sh(f"git -C {clone} log -1 --format=%an") == "Zoë Z\n"
    message = shop.sh(f"git -C {clone} log -1 --format=%B")
    assert set(AWKWARD_TASK.splitlines()) <= {line.strip() for line in message.splitlines()}
    assert "grade: unverified" in message
    for model_text in ("SAID-BY-THE-MODEL", "blob.bin", "levy"):
        assert model_text not in message


@pytest.mark.slow
async def test_a_series_builds_up_and_says_what_is_blocked(quick):
    quick.sh("save")
    first, _ = await quick.run("fix")
    second, _ = await quick.run("echo new > new.txt", "Add a file.", owns="new.txt", start_from=first)
    third, _ = await quick.run(f"swap EUR CHF {PRICE}", "Use francs.")
    clone = apply_to_a_clone(quick, quick.sol.review(second, first, third, out=quick.outside / "all.patch"))
    assert quick.sh(f"git -C {clone} log -3 --format=%s").splitlines() == ["Add a file.", "Use francs.", TASK]
    assert "BLOCKED" in quick.sh(f"git -C {clone} log -1 --format=%B HEAD~")
    assert "BLOCKED" not in quick.sh(f"git -C {clone} log -1 --format=%B")
    assert "price * qty" in (clone / PRICE).read_text()
    assert "CHF" in (clone / PRICE).read_text()

    rival, _ = await quick.run(f"swap EUR USD {PRICE}", "Use dollars.")
    with refused("conflict", rival.id):
        quick.sol.review(third, rival, out=quick.outside / "no.patch")
    assert not (quick.outside / "no.patch").exists()


@pytest.mark.slow
async def test_work_with_a_secret_is_refused_until_that_file_is_dropped(quick):
    key = "ghp_" + "Zq3vK8mN1xR7tB5wY2cF9hJ4dL6sP0aGeU3i"
    episode, packet = await quick.run(f"fix; echo 'KEY = \"{key}\"' > src/shop/key.py", owns="src")
    assert "secret-in-diff" in packet.blockers
    out = quick.outside / "work.patch"
    with refused("blocked", "secret-in-diff"):
        quick.sol.review(episode, out=out)
    with refused("bad-input", "holds a secret"):
        episode.line_of("src/shop/key.py", 1)
    await episode.amend(drop="src/shop/key.py")
    text = quick.sol.review(episode, out=out).read_text()
    assert key not in text
    assert "by hand: 1 file dropped" in text


@pytest.mark.slow
async def test_a_checkout_whose_line_ends_git_converts(shop):
    shop.write({".gitattributes": "*.txt text eol=crlf\n", "dos.txt": "a\r\nb\r\n"})
    shop.sh("save")
    await shop.run(r"printf 'a\r\nc\r\n' > dos.txt", owns="dos.txt", check=False)
    clone = apply_to_a_clone(shop, shop.sol.review(out=shop.outside / "work.patch"))
    assert (clone / "dos.txt").read_bytes() == b"a\r\nc\r\n"
    assert shop.sh(f"git -C {clone} show HEAD:dos.txt") == "a\nc\n"


@pytest.mark.slow
async def test_a_checkout_below_the_top_of_its_repository(shop):
    shop.sh("rm -rf .git; mkdir app; mv src sol.toml app; git init -q; save")
    top = shop.root
    shop.root = top / "app"
    shop.write({"sol.toml": ""})
    assert shop.sol.checkout == shop.root
    await shop.run("fix; mv src/shop/tax.py src/shop/levy.py", owns="src", check=False)
    patch = shop.sol.review(out=shop.outside / "work.patch")
    shop.sh(f"{AM} {patch}")
    assert shop.fixed
    assert (top / "app/src/shop/levy.py").exists()
