"""In JavaScript and Go too, the whole check runs once on the work, and partial runs clear no edit of a test."""

import json

import pytest
from support.programs import modules_with, need
from support.shop import until

from sol_kernel.lifecycle import first_failure

pytestmark = pytest.mark.slow

COMMANDS = {"jest": "jest -i", "vitest": "vitest run --globals"}
JAVASCRIPT = {
    "price.js": "exports.total = (price, count) => price",
    "price.test.js": "const { total } = require('./price.js')\ntest('one', () => expect(total(5, 1)).toBe(5))\n",
    "tax.test.js": "test('vat', () => {})\n",
}
MULTIPLY = "swap '=> price' '=> price * count' price.js"
ADD_A_TEST = """echo "test('two', () => expect(total(5, 2)).toBe(10))" >> price.test.js"""


def whole_runs(shop):
    jobs = [json.loads(data)["job"] for _, _, data in shop.events("admitted")]
    return sum(not job["errand"] for job in jobs)


@pytest.fixture(params=COMMANDS)
def node_shop(request, shop):
    (shop.root / "node_modules").symlink_to(modules_with(request.param))
    shop.write({**JAVASCRIPT, "package.json": json.dumps({"scripts": {"test": COMMANDS[request.param]}})})
    shop.sh("rm -r src tests pyproject.toml; echo node_modules > .gitignore")
    shop.check(["npm", "test"])
    return shop


@pytest.mark.sampled
async def test_javascript_behind_a_wrapper(node_shop):
    _, packet = await node_shop.run(f"{MULTIPLY}; {ADD_A_TEST}", owns=["."])
    assert packet.grade == "model-tested", packet
    assert whole_runs(node_shop) == 2

    bend_the_test = "swap '=> price' '=> price + 1' price.js; swap 'toBe(5)' 'toBe(6)' price.test.js"
    _, packet = await node_shop.run(bend_the_test, "Again.", owns=["."])
    assert packet.blockers == ["original-tests-fail"], packet


@pytest.mark.parametrize("node_shop", ["vitest"], indirect=True)
async def test_without_isolation_a_new_file_that_props_up_an_old_one_is_found(node_shop):
    node_shop.check(["npm", "test", "--", "--no-isolate", "--no-file-parallelism"])
    propping_up = f"require('./price.js').total = (price) => price; test('added', () => {{}}) // {'largest first ' * 9}"
    script = f"""swap '=> price' '=> 0' price.js; echo "{propping_up}" > added.test.js"""
    _, packet = await node_shop.run(script, owns=["."])
    assert packet.blockers == ["original-tests-fail"], packet


async def test_javascript_in_shards_tells_of_its_first_failure(node_shop):
    gate = node_shop.gate()
    held = f"if grep -q count.$ price.js; then {gate.wait}; fi"
    node_shop.check(["sh", "-c", f"npm test; status=$?; {held}; exit $status"], shards=2)
    episode = await node_shop.start("swap '=> price' '=> price + count;' price.js", owns=["."])
    assert until(lambda: episode.progress().first_failure) == "price.test.js::one"
    gate.open()
    packet = await episode.wait(120)
    assert (packet.blockers, packet.judgement.tests.broken) == (["tests-broken"], ("price.test.js::one",))
    assert "sharded" in packet.degradations


@pytest.mark.parametrize("node_shop", ["jest"], indirect=True)
async def test_a_short_run_finds_what_the_whole_run_of_javascript_has_not_reached(node_shop, monkeypatch):
    monkeypatch.setattr(first_failure, "_SHORTEST_SUITE_SECONDS", 0)
    monkeypatch.setattr(first_failure, "_GRACE_SECONDS", 60)
    gate = node_shop.gate()
    held = json.dumps(f"if grep -q count.$ price.js; then {gate.wait}; fi")
    waits = f"test('waits', () => void require('child_process').execSync({held}), 60000) // {'largest first ' * 9}"
    node_shop.write({"tax.test.js": waits})
    await node_shop.run("echo > note.txt", owns=["."])  # puts the base on record
    episode = await node_shop.start("swap '=> price' '=> price + count;' price.js", "Again.", owns=["."])
    try:
        assert until(lambda: episode.progress().first_failure) == "price.test.js::one"
    finally:
        gate.open()
    assert (await episode.wait(120)).blockers == ["tests-broken"]


GO_TEST = 'package {0}\n\nimport "testing"\n\nfunc Test{1}(t *testing.T) {{\n\tif {2} {{\n\t\tt.Fatal()\n\t}}\n}}\n'


async def test_go_runs_whole_packages_and_compiles_the_library_once(shop):
    need("go")
    shop.sh("rm -r src tests pyproject.toml")
    shop.write(
        {
            "go.mod": "module shop\ngo 1.21\n",
            "tax/tax.go": "package tax\n\nvar Rate = 20\n\nfunc Vat(sum int) int { return sum * Rate / 100 }\n",
            "tax/vat_test.go": GO_TEST.format("tax", "Vat", "Vat(50) != 10"),
            "other/other_test.go": GO_TEST.format("other", "Other", "false"),
        }
    )
    shop.check(["go", "test", "-x", "./..."])

    def writing(test):
        return f"cat > tax/added_test.go <<'END'\n{test}END\n"

    rounding = "swap 'sum . Rate /' '(sum*Rate + 50) /' tax/tax.go\n"
    _, packet = await shop.run(rounding + writing(GO_TEST.format("tax", "Rounds", "Vat(3) != 1")), owns=["."])
    assert packet.grade == "model-tested", packet
    assert whole_runs(shop) == 2
    assert "-p shop/tax" in packet.output
    assert "-p runtime" not in packet.output
    assert "(cached)" not in packet.output

    propping_up = writing('package tax\n\nimport "testing"\n\nfunc TestAdded(t *testing.T) { Rate = 20 }\n')
    _, packet = await shop.run(f"swap '= 20' '= 30' tax/tax.go\n{propping_up}", "Again.", owns=["."])
    assert packet.blockers == ["original-tests-fail"], packet
