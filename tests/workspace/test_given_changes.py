"""The trees of refs, patches and working files, as real git makes them."""

import pytest
from support.shop import PRICE, refused

import sol_kernel
from sol_kernel.lifecycle.given_change import Wanted, store_change
from sol_kernel.workspace import refs

EVERY_KIND_OF_EDIT = (
    "fix; git mv src/shop/tax.py src/shop/vat.py; rm README.md; chmod +x tests/test_tax.py; "
    "printf '\\0\\1\\2' > 'a picture.bin'; ln -s src/shop link; : > empty; echo é > é.txt"
)


def change_of(folder, **wanted):
    services = sol_kernel.attach(folder).services
    return store_change(services.store, services.checkout, services.scanner.snapshot(10), Wanted(**wanted))


def changed(folder, **wanted):
    """Each changed file's new bytes."""
    change = change_of(folder, **wanted)
    store = sol_kernel.attach(folder).services.store
    return {path: new and store.read(new.oid) for path, _, new in store.changes(change.base, change.tree)}


def working_tree(shop):
    return shop.sol.services.scanner.snapshot(10).tree


def test_each_way_to_name_a_change_finds_its_base(shop):
    shop.sh("git checkout -qb work; fix; save; echo x > x; save; git tag v1; git update-ref refs/remotes/up/work HEAD")
    shop.sh("git checkout -q main; echo y > y; save")
    fork, first = shop.sh("git rev-parse main~1 work~1").split()

    def base(ref, base=None):
        return refs.base_of_ref(shop.root, refs.commit_named(shop.root, ref), base).id

    for name in ("work", "WORK", "v1", "up/work", first[:8]):
        assert base(name) == fork
    assert base("work", "main") == fork
    assert base("work", "work~1") == first
    shop.sh("git checkout -q work")
    assert base("work") == fork
    assert base("HEAD") == fork
    assert base(first) == fork
    assert refs.base_of_working_files(shop.root, "main").id == fork
    with refused("bad-input", "is a range"):
        base("main..work")
    for name in ("--all", "^work", "work:x", "a\0b"):
        with refused("bad-input", "Unknown ref"):
            base(name)


def test_a_repository_without_history_says_so(shop):
    shop.sh(f"fix; save; git clone -q --depth 1 file://{shop.root} {shop.outside}/clone")
    with refused("bad-input", "shallow"):
        change_of(shop.outside / "clone", ref="HEAD", base="HEAD~1")
    shop.sh("rm -rf .git")
    with refused("bad-input", "not in a git repository"):
        change_of(shop.root)
    shop.sh("git init -q")
    with refused("bad-input", "no commits yet"):
        change_of(shop.root)


@pytest.mark.parametrize(
    "setting",
    [
        "true",
        "git config core.autocrlf true",
        pytest.param("echo '*.py text eol=crlf' > .gitattributes", marks=pytest.mark.slow),
        "echo '*.py filter=up' > .gitattributes; git config filter.up.smudge 'tr a-z A-Z'; "
        "git config filter.up.clean 'tr A-Z a-z'",
    ],
)
def test_a_commit_is_stored_as_checking_it_out_would_leave_it(shop, setting):
    afresh = "git ls-files -z | xargs -0 rm; git checkout -q ."
    shop.sh(f"swap 'CURRENCY = .EUR.' 'x = 1' {PRICE}; save; git checkout -qb work; {EVERY_KIND_OF_EDIT}; save")
    shop.sh(f"echo .gitattributes >> .git/info/exclude; {setting}; {afresh}")
    on_the_branch = working_tree(shop)
    shop.sh(f"git checkout -q main; {afresh}")
    before = shop.digest()
    change = change_of(shop.root, ref="work")
    assert change.tree == on_the_branch
    assert change.base == working_tree(shop)
    assert shop.digest() == before


def test_what_git_is_told_to_overlook_is_still_seen_and_a_sparse_checkout_deletes_nothing(shop):
    shop.sh(f"git sparse-checkout set src; git update-index --assume-unchanged {PRICE}; fix")
    assert list(changed(shop.root)) == [PRICE]


def test_a_submodule_has_the_files_of_its_commit(shop):
    shop.sh("git init -q lib; cd lib; echo 1 > n; save; cd ..; save; git checkout -qb work")
    shop.sh("cd lib; echo 2 > n; save; cd ..; save; git checkout -q main; git -C lib checkout -q HEAD~1")
    assert changed(shop.root) == {}
    assert changed(shop.root, ref="work") == {"lib/n": b"2\n"}
    shop.sh("rm -rf lib; mkdir lib")
    with refused("bad-input", "submodule that is not checked out"):
        change_of(shop.root, ref="work")


@pytest.mark.slow
def test_a_partial_clone_downloads_nothing(shop):
    clone = shop.outside / "clone"
    shop.sh("git config uploadpack.allowFilter true; git checkout -qb work; fix; save; git checkout -q main")
    shop.sh(f"git clone -q --filter=blob:none file://{shop.root} {clone}")
    files = sorted(clone.rglob("*"))
    with refused("bad-input", "cannot read all of the commit"):
        change_of(clone, ref="origin/work")
    assert sorted(clone.rglob("*")) == files


def test_a_project_in_a_subfolder_takes_its_own_part(shop):
    patch = shop.outside / "p.diff"
    project = shop.root / "src"
    shop.sh("cp sol.toml src; echo 'src/shop/*.py eol=crlf' > .gitattributes; save; git checkout -qb work; fix; save")
    shop.sh(f"git diff main > {patch}; echo x > x; save; git checkout -q main")
    from_the_ref = changed(project, ref="work")
    assert list(from_the_ref) == ["shop/price.py"]
    assert b"qty in lines)\r\n" in from_the_ref["shop/price.py"]
    assert changed(project, patch=patch) == from_the_ref
    shop.sh(f"git diff --relative=src main work > {patch}")
    assert changed(project, patch=patch) == from_the_ref
    shop.sh(f"git diff main work > {patch}")
    with refused("bad-input", "outside the project's folder"):
        change_of(project, patch=patch)


def test_every_form_of_a_git_patch_gives_the_same_tree(shop):
    patch = shop.outside / "p.diff"
    shop.sh(f"git checkout -qb work; {EVERY_KIND_OF_EDIT}; save; echo more >> src/shop/vat.py; save")
    expected = working_tree(shop)
    shop.sh("git checkout -q main")
    plain = shop.sh("git diff --binary main work").encode()
    series = shop.sh("git format-patch --stdout main..work").encode()
    quoting = series.replace(b"saved\n", b"saved\n\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n", 1)
    forms = [
        plain,
        series,
        quoting,
        shop.sh("git diff --binary --no-prefix main work").encode(),
        b"\xef\xbb\xbf" + series.replace(b"\n", b"\r\n"),
        plain.decode().replace("\n", "\r\n").encode("utf-16"),
    ]
    for form in forms:
        patch.write_bytes(form)
        assert change_of(shop.root, patch=patch).tree == expected


@pytest.mark.parametrize(
    "command",
    [
        f"cp {PRICE} {PRICE}.orig; fix; diff -u {PRICE}.orig {PRICE}",
        f"cp {PRICE} old.py; fix; diff -u ./old.py ./{PRICE}",
        "mkdir old new; cp -r src old; fix; cp -r src new; diff -ruN old new",
    ],
)
def test_the_output_of_plain_diff_applies(shop, command):
    patch = shop.outside / "p.diff"
    patch.write_text(shop.sh(f"{command} || true").removesuffix("\n"))
    fixed = shop.read().encode()
    shop.sh("git clean -qfd; git checkout -q .")
    assert changed(shop.root, patch=patch) == {PRICE: fixed}


def test_a_file_keeps_its_line_endings_whichever_the_patch_has(shop):
    patch = shop.outside / "p.diff"
    shop.write({"dos.txt": b"a\r\nb\r\n"})
    header = b"--- a/dos.txt\n+++ b/dos.txt\n@@ -1,2 +1,2 @@\n"
    lines = b" a\n-b\n+c\n"
    for text in (header + lines, header + lines.replace(b"\n", b"\r\n"), (header + lines).replace(b"\n", b"\r\n")):
        patch.write_bytes(text)
        assert changed(shop.root, patch=patch) == {"dos.txt": b"a\r\nc\r\n"}


def test_a_patch_that_cannot_be_taken_is_refused_with_its_cause(shop):
    def creating(path):
        return f"--- /dev/null\n+++ {path}\n@@ -0,0 +1 @@\n+x\n"

    causes = {
        creating("b/../above"): "leaves the tree",
        creating(shop.outside / "absolute"): "leaves the tree",
        creating("b/.git/hooks/pre-commit"): "lies in .git",
        creating("b/src/.GIT/config"): "lies in .git",
        creating("b/README.md"): "does not apply to the working files",
        creating("b/README.md/below"): "does not apply to the working files",
        "--- a/README.md\n+++ b/README.md\n@@ -1 +1 @@\n-# old\n+# shop\n": "already applied",
        "--- a/README.md\n+++ b/README.md\n@@ -1,5 +1,5 @@\n-# shop\n": "is damaged",
        "diff --git a/x b/x\nnew file mode 100644\nBinary files /dev/null and b/x differ\n": "--binary",
        "\n": "is empty",
    }
    patch = shop.outside / "p.diff"
    for text, cause in causes.items():
        patch.write_text(text)
        with refused("bad-input", cause):
            change_of(shop.root, patch=patch)
    assert list(shop.outside.iterdir()) == [patch]
