"""The workflow in examples/, on what actions/checkout leaves."""

import json

import pytest
import yaml
from support.command import facts, sol_kernel
from support.recipes import BREAK, EXAMPLES, outcomes, publish, shell

import sol_kernel as api

pytestmark = pytest.mark.slow

STEPS = yaml.safe_load((EXAMPLES / "github-actions/judge.yml").read_text())["jobs"]["judge"]["steps"]
MERGE = "+refs/pull/1/merge:refs/remotes/pull/1/merge"
BRANCHES = "+refs/heads/*:refs/remotes/origin/*"
AS_SOMEONE = "git -c user.name=t -c user.email=t@example.invalid"


class Job:
    """A pull request from `script`, onto a main branch that has moved on since."""

    def __init__(self, shop, script, *, before="true", depth=STEPS[0]["with"]["fetch-depth"]):
        origin = publish(shop)
        shop.sh(f"""{before}; git checkout -qb topic; {script}; save
            git checkout -q main; echo more >> README.md; save
            git checkout -q --detach; {AS_SOMEONE} merge -q --no-ff --no-edit topic
            git push -q origin main topic HEAD:refs/pull/1/merge""")
        self.shop = shop
        self.folder = shop.outside / "job"
        self.file = shop.outside / "summary.md"
        wanted = f"--depth={depth} origin {MERGE}" if depth else f"origin '{BRANCHES}' {MERGE}"
        shop.sh(f"""git init -q {self.folder}; cp -a .venv {self.folder}; cd {self.folder}
            git remote add origin file://{origin}; git fetch -q --no-tags {wanted}
            git checkout -q --force refs/remotes/pull/1/merge""")

    def judge(self, *, status, labels="", added=""):
        self.file.write_text("An earlier step's words")
        variables = {"BASE": "origin/main", "LABELS": labels, "ADDED_LABEL": added}
        assert variables.keys() == STEPS[-1]["env"].keys()
        variables |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(self.file)}
        self.log = shell(self.shop, STEPS[-1]["run"], status=status, cwd=self.folder, **variables)
        summary = self.file.read_text()
        assert summary.startswith("An earlier step's words\n\n## sol-kernel")
        return summary


def test_a_broken_test_fails_the_job_and_commands_nothing(shop):
    shouts = """printf '%s\\n' 'print("::error::x"); raise ValueError("##[error]y")' >> src/shop/tax.py"""
    job = Job(shop, shouts)
    summary = job.judge(status=1)
    assert "## sol-kernel: blocked" in summary
    assert "README.md" not in summary
    assert "amend" not in summary + job.log
    plain = shell(shop, "sol-kernel judge --base origin/main", status=1, cwd=job.folder, GITHUB_ACTIONS="true")
    for log in (job.log, plain):
        assert "error]y" in log
        assert "##[" not in log
        assert not any(line.lstrip().startswith("::") for line in log.splitlines())
    assert {episode.outcome for episode in api.attach(job.folder).episodes()} == {"abandon", None}


def test_a_shallow_checkout_is_told_what_to_change(shop):
    job = Job(shop, "echo '# note' >> src/shop/tax.py", depth=1)
    assert "fetch-depth: 0" in job.judge(status=2)
    assert "fetch-depth: 0" in job.log

    shell(shop, f"git fetch -q --depth=1 origin '{BRANCHES}'", cwd=job.folder)
    assert "nothing-broke" in job.judge(status=0)  # the base is the merge commit's parent
    shell(shop, "git checkout -q origin/topic", cwd=job.folder)
    assert "fetch-depth: 0" in job.judge(status=2)  # here, what main has gained would look like removals


def test_the_bases_check_decides_even_when_the_project_file_is_allowed(shop):
    job = Job(shop, f"""{BREAK}; printf '[checks.unit]\\nargv = ["true"]\\n' > sol.toml""")
    assert "**tamper**" in job.judge(status=1, labels="allow:sol.toml")  # a label from before the last push
    summary = job.judge(status=1, labels="needs review,allow:sol.toml", added="allow:sol.toml")
    assert "**tests-broken**" in summary


def test_the_change_that_adds_the_project_file(shop):
    job = Job(shop, "git checkout origin/main -- sol.toml", before="git rm -q sol.toml; save")
    assert "`--allow sol.toml`" in job.judge(status=1)
    assert "nothing-broke" in job.judge(status=0, labels="allow:sol.toml", added="allow:sol.toml")
    shop.sh("git checkout -q main")
    assert "Only the change has a sol.toml" in sol_kernel(shop, "judge", "topic", status=2).stderr
    assert "sol-kernel init" in sol_kernel(shop, "judge", status=2).stderr


def test_a_label_waives_a_suspicion(shop):
    job = Job(shop, "printf 'def later():\\n    import nowherelib\\n' >> src/shop/tax.py")
    assert "`--waive invented-dependency`" in job.judge(status=1)
    label = "waive:invented-dependency"
    assert "waived: invented-dependency" in job.judge(status=0, labels=label, added=label)


def test_only_a_report_closes_its_episode(quick):
    quick.sh("save; git checkout -qb topic; fix; save; git checkout -q main")
    reported = sol_kernel(quick, "judge", "topic", "--json", "--markdown", quick.outside / "new.md")
    assert json.loads(reported.stdout)["blockers"] == []
    assert outcomes(quick) == ["abandon"]
    sol_kernel(quick, "verdict", "ship", facts(quick, "judge", "topic")["episode"])
    assert quick.fixed


@pytest.mark.parametrize("words", [["--markdown", ""], ["--markdown", "no/such.md"], ["--waive", "tests-broken"]])
def test_bad_flags_are_refused_before_anything_is_judged(quick, words):
    sol_kernel(quick, "judge", *words, status=2)
    assert outcomes(quick) == []
