"""Any ordinary checkout works, and only the worker's doing is in the diff."""

import json
import os
import shutil

import pytest
from support.shop import PRICE, refused

LAYOUTS = {
    "unborn": "rm -rf .git; git init -q",
    "plain folder": "rm -rf .git",
    "detached": "git checkout -q --detach",
    "shallow": (
        "save; mv .git ../full; git clone -q --depth 1 --no-checkout file://$PWD/../full ../c; "
        "mv ../c/.git .; git reset -q"
    ),
    "linked worktree": "save; mkdir ../first; mv .git ../first; git -C ../first worktree add -q -b f ../w; rm -r ./*; "
    "cp -r ../w/. .; git worktree repair 2>/dev/null",
    "inside a monorepo": "rm -rf .git; git init -q ..",
    "ignored by an outer repository": "rm -rf .git; git init -q ..; echo '*' > ../.gitignore",
    "hostile settings": """for pair in diff.external=false color.ui=always diff.noprefix=true commit.gpgsign=true \
        core.autocrlf=true "core.fsmonitor=touch $PWD/../outside/ran" "filter.x.clean=touch $PWD/../outside/ran"; do
        git config "${pair%%=*}" "${pair#*=}"; done; echo '*.py filter=x -diff text eol=crlf' > .gitattributes""",
}


QUICK_LAYOUTS = ["plain folder", "linked worktree", "inside a monorepo", "hostile settings"]
SLOW_LAYOUTS = [pytest.param(name, marks=pytest.mark.slow) for name in LAYOUTS if name not in QUICK_LAYOUTS]


@pytest.mark.slow
@pytest.mark.parametrize("layout", QUICK_LAYOUTS + SLOW_LAYOUTS)
async def test_layouts(quick, layout):
    quick.sh(LAYOUTS[layout])
    before = quick.digest("price.py")
    episode, packet = await quick.run('test $(git log --oneline | wc -l) = 1 && test -z "$(git status -s)" && fix')
    assert packet.blockers == [], packet
    assert packet.judgement.files == (PRICE,), packet
    assert f"+++ b/{PRICE}\n@@ -1,5 +1,5 @@\n def total(lines):\n-    return" in packet.diff
    await episode.close("ship")
    assert quick.fixed
    assert quick.digest("price.py") == before
    assert list(quick.outside.iterdir()) == []


async def test_dirty_state_is_the_base(quick, backend):
    quick.sh("echo staged > a; git add a; echo draft >> README.md; echo loose > b; rm src/shop/tax.py")
    quick.write({"build/out": "", "build/kept": "forced"})
    quick.sh("git add -f build/kept")
    script = "test -f a -a -f b -a -f build/kept -a ! -e build/out -a ! -e src/shop/tax.py && grep -q draft README.md"
    _, packet = await quick.run(f"{script} && fix && save && echo new > src/new.py && echo x > build/junk", owns="src")
    assert packet.judgement.files == ("src/new.py", PRICE), packet
    assert "build/junk" in packet.render()


@pytest.mark.slow
async def test_submodules_are_present_and_edits_in_them_ship(quick):
    quick.sh("git init -q ../lib; cd ../lib; echo one > f; echo '*.log' > .gitignore; save")
    quick.sh("git -c protocol.file.allow=always submodule -q add ../lib vendor; save; echo x > vendor/a.log")
    for expected in ("one\ntwo\n", "one\ntwo\ntwo\n"):
        episode, packet = await quick.run("test ! -e vendor/a.log && echo two >> vendor/f; fix", owns=["src", "vendor"])
        await episode.close("ship")
        assert quick.read("vendor/f") == expected, packet


async def test_any_file_name_and_encoding_round_trips(quick, backend):
    names = ["数据.txt", 'a"b', "line\nbreak", "-rf", "[id]/x", "tab\t", os.fsdecode(b"\xff\xfe"), ":(top)x", "a\\b"]
    quick.write({f"odd/{name}": b"\xef\xbb\xbfcaf\xe9\r\n" for name in names})
    episode, packet = await quick.run(
        "fix; find odd -type f -exec sh -c 'echo + >> \"$1\"' sh {} ';'", owns=["src", "odd/"]
    )
    assert len(packet.judgement.files) == len(names) + 1
    assert json.dumps(packet.facts)
    assert packet.render().encode()
    assert packet._repr_mimebundle_()["text/html"].encode()
    await episode.close("ship")
    assert {(quick.root / "odd" / name).read_bytes() for name in names} == {b"\xef\xbb\xbfcaf\xe9\r\n+\n"}


async def test_credentials_and_large_data_are_left_out_and_named(quick):
    secret = {".env.local": "A=1", "deploy/id_rsa": "k", "prod.env": "B=2", "aws_credentials.json": "{}"}
    secret["notes.txt"] = "token ghp_" + "a1" * 18
    ordinary = {".env.example": "A=", "src/secrets.py": "", "src/token.py": "", "tokenizer.json": "{}"}
    quick.write({**secret, **ordinary, "data.csv": "x" * 200_000})
    quick.configure(limits={"untracked_file_mb": 0.1})
    report = await quick.sol.preflight()
    assert report.snapshot.left_out.keys() == {*secret, "data.csv"}
    _, packet = await quick.run(f"fix; test ! -e data.csv && test ! -e .env.local && ls {' '.join(ordinary)}")
    assert packet.blockers == []
    assert "files-left-out" in packet.degradations
    assert "data.csv (untracked and over 0.1 MB)" in packet.render()


async def test_the_operator_can_mount_data_and_let_ignored_files_in(quick, backend):
    quick.write({".env": "DB_PASSWORD=walnut-9917-local\n", "build/data/big": "inside\n"})
    (quick.outside / "set").write_text("outside\n")
    quick.configure(sandbox={"include_ignored": [".env"], "read_only": ["build/data", str(quick.outside)]})
    reads = f"cat .env build/data/big {quick.outside}/set"
    quick.check(["sh", "-c", f"{reads}; ! echo x > build/data/big && ! echo x >> .env"])
    episode, packet = await quick.run(f"{reads} && fix")
    assert packet.blockers == [], packet
    assert packet.judgement.files == (PRICE,), packet
    assert packet.output.startswith("DB_PASSWORD=[masked]\ninside\noutside\n")
    assert ".env" not in quick.sol.services.store.paths(episode.record.tree)
    _, packet = await quick.run(f"cat .env >> {PRICE}")
    assert packet.blockers == ["secret-in-diff"]
    assert "walnut" not in packet.diff


async def test_saving_the_driving_notebook_changes_nothing(quick):
    def save(count):
        cell = {"cell_type": "code", "source": ["%load_ext sol_kernel"], "execution_count": count}
        quick.write(dict.fromkeys(["notes/w.ipynb", "notes/.ipynb_checkpoints/w.ipynb"], json.dumps({"cells": [cell]})))

    save(1)
    quick.sh("save")
    episode, _ = await quick.run()
    save(2)
    runs = quick.events("admitted")
    await episode.close("ship")
    assert episode.record.shipped.rechecked is False
    assert quick.events("admitted") == runs


async def test_a_change_that_keeps_size_and_time_is_seen(quick, backend):
    keep = f"cp -p {PRICE} $TMPDIR/t; swap EUR USD {PRICE}; touch -r $TMPDIR/t {PRICE}"
    _, packet = await quick.run(keep)
    assert '+CURRENCY = "USD"' in packet.diff
    quick.sh(f"TMPDIR={quick.outside}; {keep}")
    _, packet = await quick.run(f"grep USD {PRICE} && fix")
    assert packet.blockers == []


@pytest.mark.slow
async def test_nothing_leaks_from_one_episode_into_the_next(quick, backend):
    mess = (
        "mkdir -p build/x ~/x; echo leak | tee build/x/f ~/x/f $TMPDIR/f new; "
        "rm README.md; echo leak >> src/shop/tax.py"
    )
    await quick.run(f"{mess}; save; chmod 0 build/x src/shop; chmod 500 tests")
    look = (
        "ls -d build new ~/x $TMPDIR/f 2>/dev/null; grep -rl ^leak . ; "
        "git cat-file --batch-all-objects --batch | grep -a ^leak"
    )
    for _ in range(3):  # through each pooled folder
        episode, packet = await quick.run(f"{look}; test -f README.md -a -w tests && fix")
        assert packet.blockers == []
        assert episode.record.worked.reply.text == ""


@pytest.mark.slow
async def test_files_and_folders_swap_places(quick, backend):
    quick.check(["sh", "-c", "test -f tree -a -f README.md/inner -a ! -e gone -a ! -e again/old -a -f again/new"])
    quick.write({"tree/a/b": "", "gone/x/y": "", "again/old": ""})
    before = quick.digest()
    script = (
        "rm -r tree README.md gone again; echo > tree; mkdir README.md again; echo > README.md/inner; echo > again/new"
    )
    episode, packet = await quick.run(script, owns=".", allow=["tree", "README.md", "again", "gone"])
    assert packet.blockers == [], packet
    await episode.close("ship")
    quick.sh("test -f tree -a -f README.md/inner -a ! -e gone")
    await episode.undo()
    assert quick.digest() == before


@pytest.mark.parametrize(
    ("script", "note"),
    [
        ("truncate -s 2G src/big", "over 20 MB"),
        pytest.param("mkdir src/m; cd src/m; seq 10500 | xargs touch", "10,000 files", marks=pytest.mark.slow),
        ("mkdir -p src/$(seq -s/ 70)", "nested"),
    ],
)
async def test_a_change_past_a_limit_is_a_blocker(quick, script, note):
    _, packet = await quick.run(f"fix; {script}", owns="src")
    assert packet.blockers == ["change-too-large"]
    assert note in packet.facts["blockers"][0]["message"]


async def test_a_folder_with_too_many_files_is_refused(quick, monkeypatch):
    monkeypatch.setattr("sol_kernel.workspace.usergit.MAX_FILES", 5)
    with refused("too-large", "more than 5 files"):
        await quick.start()


async def test_state_inside_the_checkout_is_not_part_of_it(quick, backend, monkeypatch):
    shutil.copytree(quick.home, quick.root / "state")
    monkeypatch.setenv("SOL_HOME", str(quick.root / "state"))
    episode, packet = await quick.run()
    assert packet.blockers == [], packet
    assert not [path for path in quick.sol.services.store.paths(episode.record.tree) if path.startswith("state")]


@pytest.mark.slow
async def test_the_users_own_link_to_an_outside_folder_is_passed_over(shop, backend):
    shop.sh(f"ln -s {shop.outside} data; save")
    episode, packet = await shop.run()
    assert packet.blockers == [], packet
    assert packet.judgement.files == (PRICE,), packet
    await episode.close("ship")
    assert (shop.root / "data").readlink() == shop.outside
