"""What the model is told of the tools, and what it may pass to them."""

import json

import jsonschema
import pytest
from support.shop import refused

from sol_kernel.api.commands import TOOLS
from sol_kernel.mcp import tools, values

LISTED = {tool["name"]: tool for tool in tools.listing()}


def test_the_schemas_have_the_tables_arguments_in_few_words():
    for name, command in TOOLS.items():
        schema = LISTED[name]["inputSchema"]
        jsonschema.Draft202012Validator.check_schema(schema)
        assert set(schema["properties"]) == {each.name for each in (*command.positionals, *command.options)}
    listing = json.dumps(list(LISTED.values()), separators=(",", ":"))
    assert "--" not in listing
    assert len(listing) < 8000  # about 1,900 tokens


@pytest.mark.parametrize(
    ("hint", "names"), [("readOnlyHint", {"wait", "episodes"}), ("destructiveHint", {"verdict", "undo", "cancel"})]
)
def test_annotations(hint, names):
    assert {name for name, tool in LISTED.items() if tool["annotations"][hint]} == names


@pytest.mark.parametrize(
    ("tool", "given", "meant"),
    [
        ("judge", {"owns": "a.py", "ref": "", "base": None, "allow": [], "check": [""]}, {"owns": ["a.py"]}),
        ("judge", {"owns": '["a.py", "b.py"]', "bg": "True"}, {"owns": ["a.py", "b.py"], "bg": True}),
        ("judge", {"owns": "[ab].py", "must-pass": "t"}, {"owns": ["[ab].py"], "must_pass": ["t"]}),
        ("judge", {"accept": ["import a", "assert a.b"]}, {"accept": "import a\nassert a.b"}),
        ("wait", {"episode": "ep-1", "page": "2"}, {"id": "ep-1", "page": 2}),
        ("amend", {"waive": [], "edit": ["a.py:1", ""]}, {"edit": ["a.py:1", ""]}),
        ("amend", {"waive": []}, {"waive": []}),
    ],
)
def test_a_slip_with_one_meaning_is_forgiven(tool, given, meant):
    assert values.checked(tool, given) == meant


@pytest.mark.parametrize(
    ("tool", "given", "words"),
    [
        ("delgate", {}, "Did you mean 'delegate'"),
        ("batch", {}, "no tool"),
        ("delegate", {"task": " "}, "needs task and owns"),
        ("judge", {"sandbox": {"network": True}}, "no argument 'sandbox'"),
        ("episodes", {"export": "out.jsonl"}, "no argument"),
        ("episodes", {"all": True}, "no argument"),
        ("judge", {"owns": [1]}, "owns must be a list of strings"),
        ("judge", {"bg": "perhaps"}, "bg must be true or false"),
        ("wait", {"page": True}, "page must be a number"),
        ("wait", {"id": {"a": 1}}, "id must be a string"),
        ("wait", {"id": "x" * 5000}, "4,096"),
        ("judge", {"patch": "a\0"}, "NUL"),
    ],
)
def test_anything_else_is_refused_by_name(tool, given, words):
    with refused("bad-input", words):
        values.checked(tool, given)
