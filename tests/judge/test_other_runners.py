"""Work is judged test by test under runners other than pytest."""

import shutil

import pytest

pytestmark = pytest.mark.slow


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


TAP_SCRIPT = """echo 1..3000
seq 1 1499 | sed 's/.*/ok & case & holds/'
grep -q 'qty for' src/shop/price.py && echo ok 1500 multiplies || { echo not ok 1500 multiplies; failed=1; }
echo '# the total was 8'
seq 1501 3000 | sed 's/.*/ok & case & holds/'
exit $failed
"""


async def test_the_failure_in_the_middle_of_a_long_run_is_shown(shop):
    shop.write({"run.sh": TAP_SCRIPT})
    shop.check(["sh", "run.sh"])
    _, packet = await shop.run("echo '# no fix' >> src/shop/price.py")
    assert packet.blockers == ["tests-still-failing"]
    assert "the total was 8" in str(packet)


async def test_a_tolerated_failure_that_cuts_the_run_short_blocks(shop):
    shop.write({"run.sh": "printf '1..3\\nok 1 a\\nnot ok 2 b\\nBail out!\\n'; exit 1"})
    shop.check(["sh", "run.sh"], known_failures=["b"])
    _, packet = await shop.run()
    assert packet.blockers == ["bad-report"]


NODE_TESTS = """const test = require('node:test'), assert = require('assert'), total = require('./total');
test('multiplies', () => assert.equal(total(2, 3), 6));
test('rounds', {todo: true}, () => assert.fail());
test.todo('adds tax');
"""


@needs("node")
async def test_the_tests_of_a_file_that_did_not_load_are_not_new(shop):
    shop.write({"web/total.test.js": NODE_TESTS})
    shop.check(["node", "--test"], cwd="web")
    _, packet = await shop.run("echo 'module.exports = (a, b) => a * b' > web/total.js", owns=["web/total.js"])
    assert packet.blockers == []
    assert packet.grade == "confirmed"
    assert packet.judgement.tests.fixed == ("web/total.test.js::multiplies",)


@needs("node")
async def test_a_todo_may_be_written(shop):
    shop.write({"total.test.js": NODE_TESTS, "total.js": "module.exports = (a, b) => a"})
    shop.check(["node", "--test"])
    script = "swap '=> a' '=> a * b' total.js; swap '.todo(.*)' '(\"adds tax\", () => {})' total.test.js"
    _, packet = await shop.run(script, owns=["total.js", "total.test.js"])
    assert packet.blockers == []


RUST = """pub fn total(price: u32, _count: u32) -> u32 { price }
#[test]
fn multiplies() {
    assert_eq!(total(2, 3), 6);
}
"""


def make_a_crate(shop, source):
    manifest = '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n'
    shop.write({"Cargo.toml": manifest, "src/lib.rs": source, ".gitignore": "target/\nCargo.lock\n"})
    shop.check(["cargo", "test", "--offline", "--lib"])


@needs("cargo")
@pytest.mark.parametrize(("count", "grade"), [(3, "model-tested"), (1, "nothing-broke")])
async def test_a_new_rust_unit_test_is_tried_on_the_old_source(shop, count, grade):
    module = "#[cfg(test)]\nmod tests {\n    #[test] fn old() {}\n    // more\n}\n"
    make_a_crate(shop, RUST.partition("#")[0] + module)
    test = f"#[test] fn new() {{ assert_eq!(super::total(2, {count}), 2 * {count}) }}"
    script = f"swap '{{ price }}' '{{ price * _count }}' src/lib.rs; swap '// more' '{test}' src/lib.rs"
    _, packet = await shop.run(script, owns=["src/"])
    assert packet.blockers == []
    assert packet.grade == grade


@needs("cargo")
async def test_a_rust_source_file_with_tests_is_not_put_back(shop):
    make_a_crate(shop, RUST)
    script = "swap '{ price }' '{ price * _count } #[cfg(test)] mod tests;' src/lib.rs; echo '#[test] fn more() {}' >"
    _, packet = await shop.run(f"{script} src/tests.rs", owns=["src/"])
    assert packet.blockers == [], packet
    assert packet.grade == "confirmed"
    assert packet.judgement.tests.fixed == ("src/lib.rs::multiplies",)
