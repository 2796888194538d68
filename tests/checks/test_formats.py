"""Reading results from TAP, from go's and cargo's output, and from the JavaScript reporters."""

import json

import pytest
from support.reported import request_for, result_of, sources_of, statuses, transcript_of
from support.seeded import seeds

from sol_kernel.checks.formats import cargo_test, go_test, node_events, tap
from sol_kernel.checks.reports import read_report, with_reporting
from sol_kernel.checks.runners import cargo, go

NOISE = ["", "listening on 8080", "okay then", "  at line 3", "FAILURE is no word of theirs", "1..", "\u00e9\u00e8"]


def with_noise(rng, lines):
    return "".join(f"{line}\n" + (f"{rng.choice(NOISE)}\n" if rng.random() < 0.3 else "") for line in lines)


def read_tap(text, files=()):
    return tap.read(text, sources_of(dict.fromkeys(files, "")))


TAP_POINTS = {
    "passed": "ok {} - {}",
    "failed": "not ok {} {}",
    "skipped": "ok {} - {} # Skipped: not here",
    "xfailed": "not ok {} - {} # todo soon",
}


def tap_level(rng, expected, above=()):
    """The lines of a document or a subtest, and whether a test in it fails."""
    count = rng.randint(1, 4)
    lines = []
    fails = False
    for number in range(1, count + 1):
        name = f"case #{number}"
        status = rng.choice(list(TAP_POINTS))
        if len(above) < 2 and rng.random() < 0.3:
            inner, inner_fails = tap_level(rng, expected, (*above, name))
            lines += [f"# Subtest: {name}", *(f"    {line}" for line in inner)]
            status = "failed" if inner_fails else "passed"
        lines.append(TAP_POINTS[status].format(number, name.replace("#", "\\#")))
        if rng.random() < 0.3:
            lines += ["  ---", "  got: |", "    not ok 9 - quoted", "    1..9", "    ...", "  ..."]
        expected[" > ".join([*above, name])] = status
        fails = fails or status == "failed"
    lines.insert(rng.choice([0, len(lines)]), f"1..{count}")
    return lines, fails


@seeds
def test_tap_is_read_as_it_was_written(rng):
    for _ in range(40):
        expected = {}
        lines, _ = tap_level(rng, expected)
        reading = read_tap(with_noise(rng, rng.choice([[], ["TAP version 13"], ["TAP version 14"]]) + lines))
        assert statuses(reading) == expected
        assert reading.problem is None


@seeds
def test_tap_that_is_cut_anywhere_is_never_whole(rng):
    lines, _ = tap_level(rng, {})
    last = max(at for at, line in enumerate(lines) if line.startswith(("ok", "not ok", "1..")))
    for cut in range(last + 1):
        assert read_tap("\n".join(["TAP version 14", *lines[:cut], ""])).problem


@pytest.mark.parametrize(
    ("text", "expected", "is_whole"),
    [
        ("ok\nok then\nnot ok at all\n", {}, True),
        ("1..2\nok\nnot ok\n", {"test 1": "passed", "test 2": "failed"}, True),
        ("ok\n1..1\nok 1 a\nok\n1..1\nok 1 b\n", {"a": "passed", "b": "passed"}, True),
        ("ok 1 a\n1..1\nok 1 b\n1..1\n", {"a": "passed", "b": "passed"}, True),
        ("1..2\nok 1 a\nok then\nok 2 b\n", {"a": "passed", "b": "passed"}, True),
        ("1..0 # SKIP no database\n", {}, True),
        ("1..1\nok 1 use A::B # time=3ms\n", {"use A:B": "passed"}, True),
        ("1..1\nok 1 a # TODO\n", {"a": "skipped"}, True),
        ("1..1\n    1..2\n    ok 1 b\nok 1 a\n", {"a > b": "passed", "a": "failed"}, True),
        ("1..1\n    not ok 1 - should be equal\n    1..1\nnot ok 1 a\n", {"a": "failed"}, True),
        ("1..1\nok 1 a\nok 2 b\n", {"a": "passed", "b": "passed"}, False),
        ("1..1\nok 1 a\nBail out! no disk\n", {"a": "passed"}, False),
    ],
)
def test_tap_samples(text, expected, is_whole):
    reading = read_tap(text)
    assert statuses(reading) == expected
    assert (reading.problem is None) == is_whole


def test_a_list_of_files_that_are_ok_is_not_proves():
    assert not read_tap("a.py ... ok\n", ["a.py"]).outcomes


def test_a_subtest_named_after_a_file_is_that_file():
    thrown = "    not ok 2 - boom\n      ---\n      tapCaught: uncaughtException\n      ...\n"
    text = f"TAP version 14\n# Subtest: t/a.js\n    ok 1 - sums\n{thrown}    1..2\nnot ok 1 - t/a.js\n1..1\n"
    assert statuses(read_tap(text, ["t/a.js"])) == {"t/a.js::sums": "passed", "t/a.js": "unloadable"}


GO_VERDICTS = {"passed": "PASS", "failed": "FAIL", "skipped": "SKIP"}


@seeds
def test_go_is_read_as_it_was_written(rng):
    files = {"go.mod": "module a.io/m", "sub/go.mod": 'module "a.io/m/v2" // the next'}
    expected = {}
    lines = []
    for package, folder in [("a.io/m", ""), ("a.io/m/x", "x/"), ("a.io/m/v2/x", "sub/x/")]:
        tests = {f"Test{number}": rng.choice(list(GO_VERDICTS)) for number in range(12)}
        for name, status in tests.items():
            file = f"{folder}{rng.choice('ab')}_test.go"
            files[file] = files.get(file, "") + f"func {name}(t *testing.T) {{}}\n"
            expected[f"{file}::{name}"] = status
            lines += [f"=== RUN   {name}", f"    a_test.go:1: log of a {status} test"]
        for name in rng.sample(list(tests), len(tests)):
            lines.append(f"--- {GO_VERDICTS[tests[name]]}: {name} (0.01s)")
        lines.append(f"FAIL\t{package}\t0.1s" if "failed" in tests.values() else f"ok  \t{package}\t(cached)")
    text = with_noise(rng, lines)
    reading = go_test.read(text, sources_of(files))
    assert statuses(reading) == expected
    assert reading.problem is None

    tidy = go_test.without_passes(text)
    assert tidy.count("log of a") == tidy.count("log of a failed") == list(expected.values()).count("failed")
    assert go_test.read(text[: text.rindex("--- ")], sources_of(files)).problem


def test_a_go_package_that_fails_around_its_tests():
    files = {"go.mod": "module m", "a_test.go": "func TestA(t *T)", "b_windows_test.go": "func TestB(t *T)"}
    unbuilt = go_test.read("./a.go:1:2: undefined: x\nFAIL\tm [build failed]\n", sources_of(files))
    assert statuses(unbuilt) == {"a_test.go": "unloadable"}
    leaking = go_test.read("=== RUN   TestA\n--- PASS: TestA (0.00s)\nPASS\nFAIL\tm\t0.1s\n", sources_of(files))
    assert statuses(leaking) == {"a_test.go::TestA": "passed", "a_test.go": "unloadable"}
    prebuilt = go_test.read("=== RUN   TestA\n--- PASS: TestA (0.00s)\nPASS\n", sources_of(files))
    assert statuses(prebuilt) == {"a_test.go::TestA": "passed"}
    assert prebuilt.problem is None
    assert go_test.read("FAIL\tm/untested [build failed]\n", sources_of(files)).problem


CRATE = {"Cargo.toml": '[package]\nname = "my-crate"', "src/lib.rs": "", "src/a/mod.rs": "", "src/a/b.rs": ""}
RUST_HOMES = {"tests": "src/lib.rs", "a::tests": "src/a/mod.rs", "a::b::tests": "src/a/b.rs"}
RUST_VERDICTS = {"passed": "ok", "failed": "FAILED", "skipped": "ignored, slow"}


def harness_lines(rng, tests):
    lines = [f"running {len(tests)} tests"]
    for name in rng.sample(list(tests), len(tests)):
        interrupts = tests[name] != "skipped" and rng.random() < 0.3
        lines.append(f"test {name} ... " + ("noise\n" if interrupts else "") + RUST_VERDICTS[tests[name]])
    failed = [name for name, status in tests.items() if status == "failed"]
    if failed:
        lines += ["failures:\n", "running 1 test", "test quoted ... ok", "\n    ".join(["failures:", *failed]) + "\n"]
    counts = [list(tests.values()).count(status) for status in RUST_VERDICTS]
    return [*lines, "test result: ok. {} passed; {} failed; {} ignored; 0 measured".format(*counts)]


@seeds
def test_cargo_is_read_as_it_was_written(rng):
    tests = {f"{rng.choice(list(RUST_HOMES))}::t{number}": rng.choice(list(RUST_VERDICTS)) for number in range(20)}
    lines = ["     Running unittests src/lib.rs (target/debug/deps/my_crate-0123456789abcdef)"]
    lines += harness_lines(rng, tests)
    reading = cargo_test.read(with_noise(rng, lines), sources_of(CRATE))
    homes = {name: RUST_HOMES[name.rpartition("::")[0]] for name in tests}
    assert statuses(reading) == {f"{homes[name]}::{name}": status for name, status in tests.items()}
    assert reading.problem is None
    for cut in range(2, len(lines)):
        assert cargo_test.read("\n".join(lines[:cut]), sources_of(CRATE)).problem


@seeds
def test_a_doc_test_keeps_its_id_when_it_moves(rng):
    first = rng.randint(1, 99)
    tests = {f"src/lib.rs - f (line {first})": "passed", f"src/lib.rs - f (line {first + 95})": "failed"}
    reading = cargo_test.read("\n".join(["   Doc-tests my_crate", *harness_lines(rng, tests)]), sources_of(CRATE))
    assert [outcome.test for outcome in reading.outcomes] == ["src/lib.rs::f (doc)"] * 2
    assert [outcome.status for outcome in reading.outcomes] == ["passed", "failed"]


@seeds
def test_javascript_runs_may_write_side_by_side(rng):
    expected = {f"{run}.js::t{number}": rng.choice(list(TAP_POINTS)) for run in "abc" for number in range(9)}
    tests = [
        {"run": test[0], "kind": "test", "file": f"/project/{test[:4]}", "title": test[6:], "status": status}
        for test, status in expected.items()
    ]
    rng.shuffle(tests)
    events = [
        *({"run": run, "kind": "start"} for run in "abc"),
        *tests,
        *({"run": run, "kind": "end"} for run in "abc"),
    ]
    data = "".join(json.dumps(event) + "\n" for event in events).encode()
    reading = node_events.read(data, sources_of({}))
    assert statuses(reading) == expected
    assert reading.problem is None
    for _ in range(30):
        assert node_events.read(data[: rng.randint(1, len(data) - 2)], sources_of({})).problem


FAILING_TAP = "1..2\nok 1 a\nnot ok 2 b\n"


@pytest.mark.parametrize(
    ("check", "is_read"), [("python -m pytest -s", False), ("sh pytest.sh", False), ("python t.py", True)]
)
async def test_what_pytest_prints_is_not_tap(tmp_path, check, is_read):
    request = request_for(check.split(), {"pytest.sh": "pytest -s tests/tap", "t.py": ""}, tmp_path)
    result = result_of(request, await transcript_of(FAILING_TAP), 1)
    assert result.tests == ({"a": "passed", "b": "failed"} if is_read else None)


async def test_a_run_cut_short_keeps_its_tests_only_if_it_failed(tmp_path):
    request = request_for(["./run"], {}, tmp_path)
    transcript = await transcript_of("1..3\nok 1 a\n")
    passing = result_of(request, transcript, 0)
    assert passing.tests is None
    assert passing.bad_report
    failing = result_of(request, transcript, 1)
    assert failing.tests == {"a": "passed"}
    assert failing.bad_report


async def test_results_are_read_from_the_whole_output_up_to_the_limit(tmp_path):
    request = request_for(["./run"], {}, tmp_path)
    padding = f"# {'.' * 500}\n" * 1000
    output = f"1..2\nok 1 a\n{padding}\x1b[31mnot ok\x1b[0m 2 b\r\n{padding}"
    result = result_of(request, await transcript_of(output), 1)
    assert result.failing == ["b"]
    assert "not ok 2 b" in result.output
    assert len(result.output) < len(output) / 3
    over = result_of(request, await transcript_of(output, limit=100), 1)
    assert over.tests is None
    assert "is over" in over.bad_report


@pytest.mark.parametrize(("check", "variable"), [("npm test", "NODE_OPTIONS"), ("go test ./...", "GOFLAGS")])
def test_the_checks_own_options_are_kept(tmp_path, check, variable):
    request = request_for(check.split(), {}, tmp_path, variables={variable: "--own"})
    words = with_reporting(check.split(), request).variables[variable].split()
    assert "--own" in words
    assert len(words) > 1


def test_a_pytest_check_is_given_nothing_for_other_tools(tmp_path):
    request = request_for(["pytest"], dict.fromkeys(["go.mod", "Cargo.toml", "package.json"], ""), tmp_path)
    assert not {"PATH", "NODE_OPTIONS", "GOFLAGS"} & set(with_reporting(["pytest"], request).variables)


@pytest.mark.parametrize(
    ("runner", "files", "expected"),
    [
        (go, {"go.mod": "module m"}, "go test ./..."),
        (go, {"go.work": "go 1.21\nuse (\n\t./a\n\t./b/\n)\nuse ./c\n"}, "go test ./a/... ./b/... ./c/..."),
        (cargo, {"Cargo.toml": "[package]"}, "cargo test --offline"),
        (cargo, {"Cargo.toml": "[package]\n[workspace]"}, "cargo test --offline --workspace"),
    ],
)
def test_the_check_that_is_suggested(tmp_path, runner, files, expected):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert runner.usual_check(tmp_path) == expected.split()


def test_the_tries_of_a_test_that_is_rerun_are_one_test():
    tries = [("a", ""), ("b", ""), ("a", "<failure/>"), ("b", "")]
    cases = "".join(f'<testcase classname="t" file="t.py" name="{name}">{body}</testcase>' for name, body in tries)
    tests = read_report(f"<testsuite>{cases}</testsuite>".encode(), "/root", ["t.py"])
    assert tests == {"t.py::a": "failed", "t.py::b": "passed"}


def test_a_failing_todo_in_a_report_of_the_projects_own():
    report = b'<testsuite><testcase name="a"><skipped type="todo"/><failure/></testcase></testsuite>'
    assert read_report(report, "/root", ()) == {"a": "xfailed"}
