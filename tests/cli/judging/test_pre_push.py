import shutil

import pytest
from support.recipes import BREAK, EXAMPLES, outcomes, publish, shell
from support.shop import refused

from sol_kernel.cli.judging.pushes import pushes_in

NONE = "0" * 40
HISTORY = """
export GIT_AUTHOR_NAME=t GIT_AUTHOR_EMAIL=t@example.invalid GIT_COMMITTER_NAME=t GIT_COMMITTER_EMAIL=t@example.invalid
add() { echo $1 > $1; save; git tag $1; }
git remote add origin /nowhere; add m1; git checkout -qb topic; add t1; git update-ref refs/remotes/origin/topic t1
add t2; git checkout -q main; add m2; git update-ref refs/remotes/origin/main m2
git checkout -q t1; add redone; git checkout -q m2; add rebased
git checkout -q t2; git merge -q --no-edit m2; git tag merged
git tag -am note annotated t2; git tag blob m1:m1; git checkout -q --orphan other; add unrelated
"""


def test_what_each_push_is_compared_with(shop):
    shop.sh(HISTORY)
    ids = dict(line.split() for line in shop.sh("git tag --format='%(refname:short) %(objectname)'").splitlines())
    ids |= {"none": NONE, "unfetched": "1" * 40}
    for new, old, base in [
        ("t2", "t1", "t1"),
        ("t2", "none", "t1"),
        ("t2", "unfetched", "t1"),
        ("annotated", "none", "t1"),
        ("redone", "t2", "t1"),
        ("rebased", "t1", "m2"),
        ("merged", "t1", "m2"),
        ("merged", "m2", "m2"),
        ("t1", "m1", "m1"),  # already on the remote, and new to this branch
        ("t1", "t2", None),
        ("m1", "none", None),
        ("none", "t1", None),
        ("blob", "none", None),
        ("unrelated", "none", None),
    ]:
        line = f"HEAD@{{1 day ago}} {ids[new]} refs/heads/a {ids[old]}\n"
        (push,) = pushes_in(line, shop.root, remote="origin", base=None)
        assert push.base == ids.get(base, ""), (new, old)
        assert bool(push.why_not_judged) == (base is None)
    with refused("bad-input", "pre-push"):
        pushes_in("main\n", shop.root, remote="origin", base=None)


@pytest.fixture
def hooked(shop):
    publish(shop)
    (shop.root / ".git/hooks").mkdir(exist_ok=True)
    shutil.copy(EXAMPLES / "pre-push/pre-push", shop.root / ".git/hooks")
    return shop


@pytest.mark.slow
def test_the_commits_are_judged_and_not_the_working_files(hooked):
    hooked.sh(f"git checkout -qb bad; {BREAK}; save; git checkout -qb good main; echo >> README.md; save")
    said = shell(hooked, "git push origin good bad", status=1)
    assert "tests-broken" in said
    assert "test_vat" in said
    assert "good" not in hooked.sh("git ls-remote origin")

    said = shell(hooked, f"{BREAK}; git tag v1; git push origin good v1")
    assert "nothing-broke" in said
    assert "the same change as" in said
    assert "being deleted" in shell(hooked, "git push origin :v1")
    assert outcomes(hooked) == ["abandon"] * 3


@pytest.mark.slow
def test_a_forced_push_from_a_linked_worktree(hooked):
    linked = hooked.outside / "linked"
    hooked.sh(f"""git worktree add -qb side {linked}; cp -a .venv {linked}; cd {linked}
        echo >> README.md; save; git push -q --no-verify origin side
        git reset -q --hard main; echo > tests/conftest.py; save""")
    index = hooked.root / ".git/worktrees/linked/index"
    before = index.read_bytes()
    push = "cd src; git push -f origin side"
    assert "tamper" in shell(hooked, push, status=1, cwd=linked, GIT_INDEX_FILE=str(index))
    assert "change: 1 file" in shell(hooked, push, cwd=linked, SOL_JUDGE_FLAGS="--allow tests/conftest.py")
    assert index.read_bytes() == before
