"""The benchmark of small tasks, with a scripted model."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support.model_server import Call, Say

ROOT = Path(__file__).parents[2]
TASKS = tomllib.loads((ROOT / "benchmarks/small_tasks/tasks.toml").read_text())


def run_test_body(body, files, folder, monkeypatch):
    (folder / "app").mkdir(parents=True)
    for name, text in {"__init__.py": "", **files}.items():
        (folder / "app" / name).write_text(text)
    modules = ", ".join(Path(name).stem for name in files)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(folder)
        try:
            exec(f"from app import {modules}\n{body}", {"pytest": pytest})
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "app"]:
                del sys.modules[name]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("name", TASKS)
def test_hidden_tests_fail_until_the_task_is_done(name, tmp_path, monkeypatch):
    task = TASKS[name]
    files = dict(task["files"])
    with pytest.raises((Exception, SystemExit, pytest.fail.Exception)):
        run_test_body(task["hidden"], files, tmp_path / "before", monkeypatch)
    for path, old, new in task["fix"]:
        files[path] = files[path].replace(old, new)
    run_test_body(f"{task['visible']}\n{task['hidden']}", files, tmp_path / "after", monkeypatch)


@pytest.mark.exhaustive
@pytest.mark.slow
def test_the_benchmark_grades_and_resumes(server, tmp_path):
    results = tmp_path / "results.json"

    def run(*names):
        argv = [sys.executable, "-m", "benchmarks.small_tasks", "local/coder", server.url, results, "--only", *names]
        return subprocess.run(argv, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout

    right = Call("edit", {"path": "app/rules.py", "old": " > ", "new": " >= "})
    fits_only_the_visible_test = Call("edit", {"path": "app/paging.py", "old": "items // per_page", "new": "3"})
    server.steps = [right, Say("Done."), fits_only_the_visible_test, Say("Done.")]
    run("shipping")
    table = run("shipping", "last-page")
    assert json.loads(results.read_text())["shipping"]["solved"]
    assert "| All | 1 of 2 | 4 | 4,000 | 200 |" in table
