"""Each runner itself, with every kind of result. The JavaScript tools are those on PATH, from one node_modules."""

import json
import shutil

import pytest
from support.programs import modules_with, need
from support.reported import run_tool

pytestmark = pytest.mark.slow


def package(**scripts):
    return json.dumps({"name": "p", "version": "1.0.0", "license": "MIT", "scripts": scripts})


JS_TESTS = """
let tries = 0;
describe('sums', () => {
  test('adds', () => {});
  test('adds', () => { throw new Error('wrong sum') });
  test.skip('later', () => {});
  test.todo('some day');
});
describe('hooked', () => {
  beforeAll(() => { throw new Error('no database') });
  test('reads', () => {});
});
"""
JS_RESULTS = {
    "a.test.js::sums > adds": "passed",
    "a.test.js::sums > adds #2": "failed",
    "a.test.js::sums > later": "skipped",
    "a.test.js::sums > some day": "skipped",
    "a.test.js::hooked > reads": "failed",
    "a.test.js::known bug": "xfailed",
    "a.test.js::mended bug": "xpassed",
    "a.test.js::flaky": "passed",
    "b.test.js": "unloadable",
}
MARKED = "test.MARK('known bug', () => { throw new Error('x') });\ntest.MARK('mended bug', () => {});\n"
FLAKY = "test('flaky', OPTIONS () => { if (!tries++) throw new Error('once') });\n"
OWN_REPORTER = "class { onInit() { console.log('own reporter') } onRunStart() { this.onInit() } }"


async def test_jest(tmp_path):
    files = {
        "package.json": package(),
        "jest.config.js": "module.exports = {bail: 1, reporters: ['default', './own.js']}",
        "own.js": f"module.exports = {OWN_REPORTER}",
        "a.test.js": f"jest.retryTimes(1);{JS_TESTS}{MARKED}{FLAKY}".replace("MARK", "failing").replace("OPTIONS", ""),
        "b.test.js": "require('./missing')",
    }
    result = await run_tool(tmp_path, files, ["jest", "-i"], node_modules=modules_with("jest"))
    assert result.tests == JS_RESULTS, result.output
    assert result.bad_report is None
    assert "own reporter" in result.output
    assert "wrong sum" in result.output
    assert "./missing" in result.reasons[0]


async def test_vitest(tmp_path):
    files = {
        "package.json": package(),
        "vitest.config.mjs": f"export default {{test: {{globals: true, reporters: ['dot', new {OWN_REPORTER}]}}}}",
        "a.test.js": f"{JS_TESTS}{MARKED}{FLAKY}".replace("MARK", "fails").replace("OPTIONS", "{retry: 1},"),
        "b.test.js": "import './missing'",
    }
    result = await run_tool(tmp_path, files, ["vitest", "run", "--bail=1"], node_modules=modules_with("vitest"))
    assert result.tests == JS_RESULTS, result.output
    assert result.bad_report is None
    assert "own reporter" in result.output
    assert "wrong sum" in result.output


async def test_mocha(tmp_path):
    tests = JS_TESTS.replace("test.todo", "it").replace("test", "it").replace("beforeAll", "before")
    files = {"package.json": package(), "a.test.js": tests}
    result = await run_tool(tmp_path, files, ["mocha", "--bail", "a.test.js"], node_modules=modules_with("mocha"))
    assert result.tests == {test: status for test, status in JS_RESULTS.items() if " > " in test}, result.output


async def test_mocha_with_a_file_that_does_not_load(tmp_path):
    files = {"package.json": package(), "test/a.js": "it('a', () => {})", "test/b.js": "require('./missing')"}
    result = await run_tool(tmp_path, files, ["mocha"], node_modules=modules_with("mocha"))
    assert result.tests == {"test/b.js": "unloadable"}, result.output


@pytest.mark.parametrize("manager", ["npm", "pnpm", "yarn"])
async def test_a_workspace_whose_scripts_set_their_own_node_options(tmp_path, manager):
    need(manager)
    sees = "test('sees', () => expect(process.env.NODE_OPTIONS).toBe('{}'))"
    files = {
        "package.json": package(test="(cd one && NODE_OPTIONS=--no-deprecation jest) && cd two && jest"),
        "one/package.json": package(),
        "one/a.test.js": sees.format("--no-deprecation"),
        "two/package.json": package(),
        "two/a.test.js": sees.format("--no-warnings"),
    }
    env = {"NODE_OPTIONS": "--no-warnings", "pnpm_config_verify_deps_before_run": "false"}
    result = await run_tool(tmp_path, files, [manager, "test"], env=env, node_modules=modules_with("jest"))
    assert result.tests == {"one/a.test.js::sees": "passed", "two/a.test.js::sees": "passed"}, result.output


async def test_a_jest_run_that_a_test_ends_is_no_pass(tmp_path):
    files = {"package.json": package(), "a.test.js": "test('a', () => {}); test('b', () => process.exit(0))"}
    result = await run_tool(tmp_path, files, ["npx", "jest"], node_modules=modules_with("jest"))
    assert result.tests is None
    assert result.bad_report


@pytest.mark.parametrize(
    "script", ["node --test", "node --test --test-reporter=dot", "node --test --test-force-exit --test-reporter tap"]
)
async def test_node(tmp_path, script):
    need("node")
    header = "const {test, describe, before: beforeAll} = require('node:test');"
    files = {
        "run.sh": f"cd web && {script}",
        "web/a.test.js": f"{header}{JS_TESTS}test('known bug', {{todo: true}}, () => {{ throw new Error('x') }})",
        "web/b.test.js": "require('./missing')",
    }
    result = await run_tool(tmp_path, files, ["sh", "run.sh"])
    expected = {f"web/{test}": status for test, status in JS_RESULTS.items() if not test.endswith(("ed bug", "flaky"))}
    assert result.tests == expected, result.output
    assert result.bad_report is None


async def test_tape(tmp_path):
    tests = """const test = require('tape');
    test('sums', t => { t.equal(1, 1); t.equal(1, 2); t.end() });
    test('words', t => { t.equal('a', 'a'); console.log('ok then'.toUpperCase()); t.end() });
    test('later', {todo: true}, t => { t.fail('not yet'); t.end() });"""
    result = await run_tool(tmp_path, {"t.js": tests}, ["node", "t.js"], node_modules=modules_with("tape"))
    assert result.tests == {"sums": "failed", "words": "passed", "later": "xfailed"}, result.output


async def test_bats(tmp_path):
    need("bats")
    files = {"t/a.bats": '@test "adds" {\ntrue\n}\n@test "later" {\nskip\n}', "t/b.bats": '@test "adds" {\nfalse\n}'}
    result = await run_tool(tmp_path, files, ["bats", "-T", "t"])
    assert result.tests == {"t/a.bats::adds": "passed", "t/a.bats::later": "skipped", "t/b.bats::adds": "failed"}


@pytest.mark.parametrize("verbose", [True, False])
async def test_prove(tmp_path, verbose):
    need("prove")
    files = {
        "t/a.t": "use Test::More; ok 1, 'one'; subtest two => sub { ok 0, 'inner'; done_testing }; done_testing;",
        "t/b.t": "use Missing::Module;",
        "t/c.t": "use Test::More skip_all => 'not here';",
        "t/d.t": "use Test::More tests => 2; ok 1; TODO: { local $TODO = 'soon'; ok 0, 'Foo::bar' }",
    }
    result = await run_tool(tmp_path, files, ["prove", "-v"] if verbose else ["prove"])
    whole_files = {"t/b.t": "unloadable", "t/c.t": "file-skipped"}
    points = {"t/a.t::one": "passed", "t/a.t::two > inner": "failed", "t/a.t::two": "failed"}
    points |= {"t/d.t::test 1": "passed", "t/d.t::Foo::bar": "xfailed"}
    others = points if verbose else {"t/a.t": "unloadable", "t/d.t": "passed"}
    assert result.tests == whole_files | others, result.output
    assert result.bad_report is None


GO_FILES = {
    "svc/go.mod": "module example.com/svc\ngo 1.21\n",
    "svc/Makefile": "GOFLAGS := -mod=mod\ntest:\n\tgo test -vet=off ./...\n",
    "svc/a_test.go": """package svc
import ("fmt"; "testing")
func TestQuiet(t *testing.T) { t.Log("chatter"); fmt.Print("no line break") }
func TestTable(t *testing.T) {
    t.Run("one two", func(t *testing.T) { t.Parallel(); t.Error("wrong sum") })
    t.Run("later", func(t *testing.T) { t.Skip() })
}""",
    "svc/broken/b_test.go": 'package broken\nimport "testing"\nfunc TestB(t *testing.T) { missing() }',
    "svc/dies/c_test.go": 'package dies\nimport ("os"; "testing")\nfunc TestC(t *testing.T) { os.Exit(3) }',
    "svc/untested/d.go": "package untested",
}


@pytest.mark.sampled
@pytest.mark.parametrize("check", ["go test -vet=off ./...", "make test", "go test -vet=off -json ./..."])
async def test_go(tmp_path, check):
    need("go")
    result = await run_tool(tmp_path, GO_FILES, check.split(), cwd="svc")
    assert result.tests == {
        "svc/a_test.go::TestQuiet": "passed",
        "svc/a_test.go::TestTable": "failed",
        "svc/a_test.go::TestTable/one_two": "failed",
        "svc/a_test.go::TestTable/later": "skipped",
        "svc/broken/b_test.go": "unloadable",
        "svc/dies/c_test.go::TestC": "failed",
    }, result.output
    assert result.bad_report is None
    assert "wrong sum" in result.output
    assert ("chatter" in result.output) == ("-json" in check)


def crate(name):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n'


RUST_FILES = {
    "Cargo.toml": '[workspace]\nmembers = ["one", "two"]\nresolver = "2"\n',
    "run.sh": "cargo test -q --offline",
    "one/Cargo.toml": crate("one-x"),
    "one/src/lib.rs": "/// ```\n/// assert!(true);\n/// ```\npub fn f() {}\nmod sums;\n",
    "one/src/sums.rs": """#[cfg(test)] mod tests {
        #[test] fn adds() { println!("test fake ... ok"); assert_eq!(1, 2) }
        #[test] #[ignore = "slow"] fn later() {}
        #[test] #[should_panic] fn panics() { panic!() }
    }""",
    "one/tests/api.rs": '#[test] fn noisy() { std::process::Command::new("echo").arg("noise").status().unwrap(); }',
    "two/Cargo.toml": crate("two"),
    "two/src/lib.rs": "",
    "two/tests/api.rs": "#[test] fn quiet() {}",
}


@pytest.mark.parametrize("check", ["sh run.sh", "cargo test -- --test-threads=1", "cargo nextest run"])
async def test_cargo(tmp_path, check):
    need("cargo", "cargo-nextest" if "nextest" in check else "rustc")
    result = await run_tool(tmp_path, RUST_FILES, check.split())
    examples = {} if "nextest" in check else {"one/src/lib.rs::f (doc)": "passed"}
    assert result.tests == examples | {
        "one/src/sums.rs::sums::tests::adds": "failed",
        "one/src/sums.rs::sums::tests::later": "skipped",
        "one/src/sums.rs::sums::tests::panics": "passed",
        "one/tests/api.rs::noisy": "passed",
        "two/tests/api.rs::quiet": "passed",
    }, result.output
    assert result.bad_report is None


async def test_a_crate_that_does_not_compile(tmp_path):
    need("cargo")
    files = RUST_FILES | {"one/src/lib.rs": "mod sums;\nfn f() { missing() }"}
    result = await run_tool(tmp_path, files, [shutil.which("cargo"), "test"])
    assert result.tests == {"one/src/sums.rs": "unloadable", "one/tests/api.rs": "unloadable"}, result.output
    assert "missing" in result.reasons[0]
