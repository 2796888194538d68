"""What a workspace's git shows of the user's repository."""

import os
import subprocess

import pytest
from support.seeded import seeds

from sol_kernel.domain.gitnames import NO_NAMES
from sol_kernel.domain.trees import EMPTY
from sol_kernel.workspace.objects import FILE, Entry
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.user_names import names_of
from sol_kernel.workspace.views import Views

PRELUDE = """
export GIT_AUTHOR_NAME=ONYX GIT_COMMITTER_NAME=ONYX EMAIL=ONYX@example.invalid
commit() { git commit -q --allow-empty -m "ONYX $(git rev-list --all --count)"; }
"""
RELEASED = "git init -q -b master; commit; git tag -am ONYX v0.9; commit; git tag -am ONYX v1.0; commit; commit; "
DESCRIBE = """
for options in '' --tags '--tags --long' '--tags --abbrev=0' '--tags --match v*' '--tags --exclude *rc*' --exact-match
do (set -f; git describe $options 2>/dev/null || echo none) | sed 's/-g[0-9a-f]*$//'; done
"""
QUESTIONS = f"git rev-parse --abbrev-ref HEAD; {DESCRIBE}"
CHECKOUTS = {
    "on a tag": (RELEASED + "git tag -am ONYX v1.1", "."),
    "several kinds of tag": (RELEASED + "git tag v1.1rc1; commit; git tag docs/3; git checkout -qb fix/a", "."),
    "a tag ahead": (RELEASED + "git tag v2.0; git checkout -qb old HEAD~1", "."),
    "detached": (RELEASED + "git checkout -q --detach", "."),
    "subfolder": (RELEASED + "mkdir -p packages/a", "packages/a"),
    "linked worktree": (RELEASED + "git worktree add -qb side linked HEAD~1", "linked"),
    "shallow": (RELEASED + "git clone -q --depth 3 file://$PWD clone", "clone"),
    "too shallow for a tag": (RELEASED + "git clone -q --depth 1 file://$PWD clone", "clone"),
    "hostile names": (RELEASED + "git tag -am ONYX 'v$(id)\"é;#\u00e9'; git checkout -qb '\"]é#'", "."),
}


def sh(folder, script):
    done = subprocess.run(["sh", "-ec", PRELUDE + script], cwd=folder, capture_output=True, check=False)
    assert done.returncode == 0, done
    return os.fsdecode(done.stdout)


@pytest.fixture
def user(tmp_path):
    (tmp_path / "user").mkdir()
    return tmp_path / "user"


@pytest.fixture
def inside(tmp_path):
    """Runs a script in a workspace that has a checkout's names."""
    store = Store(tmp_path / "state/store")
    store.create()
    tree = store.edit(EMPTY, {"a.txt": Entry(FILE, store.put(b"a\n"))})

    def run(checkout, script):
        with Views(store, tmp_path / "views").open(tree, tree, overlay=False, names=names_of(checkout)) as view:
            return sh(view.folder, script)

    yield run
    store.close()


@pytest.mark.slow
@pytest.mark.parametrize("case", CHECKOUTS)
def test_it_answers_as_the_users_git_does_and_tells_nothing_more(user, inside, case):
    setup, folder = CHECKOUTS[case]
    sh(user, setup)
    everything = "git cat-file --batch-all-objects --batch | cat - .git/config"
    leaks = f"git fsck --strict 2>&1; {everything} | grep -aE 'ONYX|url' || :"
    assert inside(user / folder, QUESTIONS + leaks) == sh(user / folder, QUESTIONS)


@seeds
def test_distances_are_gits_own_across_merges(rng, user, inside):
    steps = ["git init -q -b main; commit; git tag v0; git branch side"]
    for number in range(1, 12):
        here, other = rng.sample(["main", "side"], 2)
        steps.append(f"git checkout -q {here}; commit")
        steps.append(rng.choice([f"git merge -q --no-edit {other}", f"git tag v{number}", "commit"]))
    sh(user, ";".join(steps))
    (tag, *_) = names_of(user).tags
    assert tag.distance == int(sh(user, f"git rev-list --count {tag.name}..HEAD"))
    assert (
        inside(user, "git describe --tags --long").split("-")[1] == sh(user, "git describe --tags --long").split("-")[1]
    )


def test_the_usual_refs_stand_at_the_starting_point(user, inside):
    sh(user, RELEASED + "git clone -q . clone; cd clone; git branch private; git checkout -qb work; commit")
    script = """
        git for-each-ref --format='%(refname:short)' refs/heads refs/remotes/origin/master
        git symbolic-ref refs/remotes/origin/HEAD
        test $(git merge-base origin/HEAD HEAD) = $(git rev-parse HEAD)
        git describe --dirty=+ --abbrev=0; echo b > a.txt; git describe --dirty=+ --abbrev=0
        git diff --name-only master
    """
    expected = ["master", "work", "origin/master", "refs/remotes/origin/master", "v1.0", "v1.0+", "a.txt"]
    assert inside(user / "clone", script).split() == expected


def test_a_tag_past_the_limit_is_shown_at_the_limit(user, inside, monkeypatch):
    monkeypatch.setattr("sol_kernel.workspace.user_names.MOST_COMMITS", 2)
    sh(user, RELEASED + "commit")
    assert inside(user, "git describe").startswith("v1.0-2-g")


def test_without_a_commit_or_a_repository(user, inside):
    assert names_of(user) == NO_NAMES
    sh(user, "git init -q -b first")
    assert inside(user, "git rev-parse --abbrev-ref HEAD; git tag") == "first\n"


def test_names_that_cannot_be_shown_are_left_out(user):
    sh(user, RELEASED + r"""git tag "$(printf 'v\377')"; git checkout -qb "$(printf 'a\342\200\256b')" """)
    sh(user, "git config init.defaultBranch 'a\"[core]'")
    names = names_of(user)
    assert [tag.name for tag in names.tags] == ["v1.0"]
    assert names.branch == NO_NAMES.branch
    assert names.first_branch is None


async def test_a_new_tag_is_a_new_check(quick):
    quick.sh("git tag v1")
    quick.check(["sh", "-c", "git describe --tags | grep -x v1"])
    assert (await quick.run())[1].blockers == []
    quick.sh("git tag -d v1; git tag v2")
    episode, packet = await quick.run()
    assert packet.blockers == ["check-failed"]
    assert quick.whole_runs().count(episode.record.base) >= 2


async def test_a_scratch_repository_has_an_identity_that_its_own_outranks(quick, backend):
    quick.sh("git config init.defaultBranch trunk")
    script = """set -e; cd "$TMPDIR"; git init -q scratch; cd scratch; git commit -q --allow-empty -m a
        git config user.name Own; git commit -q --allow-empty -m b
        test "$(git log --format=%an trunk | xargs)" = 'Own worker'"""
    quick.check(["sh", "-c", script])
    _, packet = await quick.run(f"({script}) && fix")
    assert packet.blockers == [], packet
