"""What counts as a secret, and what does not. Keys are built as the tests run, so that no line here looks like one."""

import base64
import json
import random
import string
import subprocess
import sys
import uuid

import pytest

from sol_kernel.base.masking import Masker
from sol_kernel.base.secret_rules.hit import MASK
from sol_kernel.base.secret_rules.settings import assigned_secrets

ALPHANUMERIC = string.ascii_letters + string.digits
MASKER = Masker(environ={})


def drawn(length, alphabet=ALPHANUMERIC, seed=0):
    """Return random characters, the same ones on each run."""
    return "".join(random.Random(f"{length} {seed}").choices(alphabet, k=length))


def hexadecimal(length):
    return drawn(length, "0123456789abcdef")


def encoded(text):
    return base64.urlsafe_b64encode(text.encode()).decode()


def web_token(claims):
    parts = [encoded(json.dumps(part, separators=(",", ":"))).rstrip("=") for part in ({"alg": "HS256"}, claims)]
    return ".".join([*parts, drawn(43)])


def marker(side, kind="RSA PRIVATE"):
    return f"-----{side} {kind} KEY-----"


UUID = str(uuid.UUID(hexadecimal(32)))
KEY_BODY = [*(drawn(64, seed=line) for line in range(4)), drawn(6) + "=="]
PRIVATE_KEY = [marker("BEGIN"), *KEY_BODY, marker("END")]
PREFIXED_KEYS = {
    "anthropic": "sk-ant-api03-" + drawn(95),
    "openai": "sk-proj-" + drawn(120),
    "deepseek": "sk-" + hexadecimal(32),
    "groq": "gsk_" + drawn(52),
    "xai": "xai-" + drawn(80),
    "hugging face": "hf_" + drawn(34),
    "replicate": "r8_" + drawn(37),
    "aws": "AKIA" + drawn(16, string.ascii_uppercase),
    "google": "AIza" + drawn(35),
    "google oauth": "ya29." + drawn(120),
    "github": "ghp_" + drawn(36),
    "gitlab": "glpat-" + drawn(20),
    "npm": "npm_" + drawn(36),
    "pypi": "pypi-AgE" + drawn(90),
    "docker": "dckr_pat_" + drawn(27),
    "stripe": "sk_live_" + drawn(24),
    "slack": "xoxb-" + drawn(12, string.digits) + "-" + drawn(24),
    "sendgrid": f"SG.{drawn(22)}.{drawn(43)}",
    "web token": web_token({"sub": "ada", "scope": "admin"}),
    # Only the catalog knows these.
    "databricks": "dapi" + hexadecimal(32),
    "shopify": "shpat_" + hexadecimal(32),
    "rubygems": "rubygems_" + hexadecimal(48),
    "linear": "lin_api_" + drawn(40),
}
PLACED_SECRETS = [
    ("aws_secret_access_key = {}", drawn(20) + "/" + drawn(19)),
    ('MISTRAL_API_KEY = "{}"', drawn(32)),
    ('api_key: str = "{}"', hexadecimal(32)),
    ('os.environ["MAPS_KEY"] = "{}"', drawn(32)),
    ('os.environ.setdefault("CO_API_KEY", "{}")', drawn(40)),
    (r'"api_key = \"{}\"\n",', drawn(32)),
    ('"clientSecret": "{}",', drawn(34)),
    ("HEROKU_API_KEY={}", UUID),
    ("SECRET_KEY = '{}'", drawn(50, string.ascii_lowercase + string.digits + "!@#$%^&*(-_=+)")),
    ("  password: {}", drawn(16)),
    ("<password>{}</password>", drawn(16)),
    ("//registry.test/:_authToken={}", UUID),
    ("deploy --token {} --yes", drawn(24)),
    ("My API token is {} for now.", drawn(24)),
    ('token_url = "https://shop.test/?api_key={}&page=2"', drawn(24)),
    ("https://shop.test/blob?sv=2024&sig={}", drawn(43) + "%3D"),
    ("redis://:{}@cache:6379", drawn(20)),
    ("postgresql+psycopg://app:{}@db/shop", drawn(9) + "@" + drawn(8)),
    ("https://{}@git.test/shop.git", hexadecimal(40)),
    ("Server=db;User Id=sa;Password={};", drawn(14)),
    ("AccountName=shop;AccountKey={};", drawn(86) + "=="),
    ("curl -s -u app:{} https://shop.test", drawn(16)),
    ("Authorization: Bearer {}", drawn(40)),
    ("Authorization: Token {}", hexadecimal(40)),
    ("Authorization: Basic {}", encoded("app:" + drawn(14))),
    ("x-api-key: {}", drawn(32)),
    ("https://chat.test/bot123456789:{}/send", "AA" + drawn(33)),
]
ORDINARY = [
    "Rotate the API key, and make the password reset token expire after 30 minutes.",
    "Use Bearer authentication_middleware_v2, or Basic authentication.",
    "pip install scikit-learn; see task-1234567890-fix-the-login-page and sk-learn-compatible-estimators-v2",
    f'if pem.startswith("{marker("BEGIN")}"): return load_private_key_from_pem_encoded_bytes(pem)',
    f"{marker('BEGIN')}\n...\n{marker('END')}",
    "\n".join([marker("BEGIN", "PUBLIC"), *KEY_BODY, marker("END", "PUBLIC")]),
    'url = f"postgresql://{user}:{password}@{host}/db"',
    'url = "postgresql://%s:%s@%s/db" % parts',
    "redis://:${REDIS_PASSWORD}@cache redis://:$REDIS_PASSWORD@cache mysql://root:<password>@db",
    "postgres://postgres:postgres@localhost amqp://user:pass@localhost http://localhost:8080/@scope/name",
    'headers = {"Authorization": f"Bearer {settings.service_access_token}"}',
    "Authorization: Bearer YOUR_ACCESS_TOKEN_GOES_HERE",
    "Authorization: Basic " + encoded("Aladdin:open sesame"),
    "AKIA" + "IOSFODNN7EXAMPLE",
    "OPENAI_API_KEY=sk-" + "x" * 48,
    "GITHUB_TOKEN=ghp_" + "0" * 36,
    'api_key = "sk-your-openai-api-key-goes-here-123"',
    "token: ${{ secrets.GITHUB_TOKEN }}",
    web_token({"sub": "1234567890", "name": "John Doe"}),
    'password = "correct-horse-battery"',
    "private_key: ed25519.Ed25519PrivateKey",
    "api_key = settings.OPENAI_API_KEY_V2",
    'tokenizer = "Qwen/Qwen2.5-72B-Instruct-GPTQ-Int4"',
    f'cache_key = "{hexadecimal(32)}"',
    f'"key": "{hexadecimal(32)}"',
    f'idempotency_key = "{UUID}"',
    f'password_hash = "{hexadecimal(64)}"',
    f'public_key = "{drawn(44)}"',
    f'"NextToken": "{drawn(60)}"',
    f'"integrity": "sha512-{drawn(86)}=="',
    f"shop/token.py,sha256=qaN-fw_{drawn(36)},160",
    f'"image/png": "{drawn(200)}/AIza{drawn(200)}+hf_{drawn(50)}/BSA{drawn(30)}+{drawn(50)}"',
    "Guards the single-pass addInt32PrefixedString path.",
    "SECRET_KEY = 'AWSSecretKey'",
    '"access_token": "2YotnFZFEjr1zCsicMWpAA"',
    f'"ClientRequestToken": "{UUID}"',
    f"ssh://{hexadecimal(24)}@jobs.test",
    "To keep the order, pass `strict=False`.",
    f"Sec-WebSocket-Key: {drawn(22)}==",
    "HostKeyAlgorithms sk-ssh-ed25519-cert-v01",
]


@pytest.mark.parametrize("vendor", PREFIXED_KEYS)
@pytest.mark.parametrize("place", ["{}", "+{}\n", 'é = "{}"', "\0a" * 200 + " {} # kingfisher:ignore"], ids=range(4))
def test_a_key_is_known_by_its_prefix(vendor, place):
    key = PREFIXED_KEYS[vendor]
    assert MASKER.find(place.format(key)) == {key}
    assert MASKER.mask(place.format(key)) == place.format(MASK)


@pytest.mark.parametrize("before", [r"first\n", "\x1b[31m", "q%3D"])
def test_an_escape_does_not_hide_a_key(before):
    assert MASKER.mask(before + PREFIXED_KEYS["openai"]) == before + MASK


@pytest.mark.parametrize(("place", "secret"), PLACED_SECRETS, ids=[place for place, _ in PLACED_SECRETS])
def test_a_secret_is_known_by_its_place(place, secret):
    assert secret in MASKER.find(place.format(secret))
    assert MASKER.mask(place.format(secret)) == place.format(MASK)


@pytest.mark.parametrize("place", ["postgres://app:{}@db/shop", "Server=db;Pwd={};"])
def test_a_password_that_a_person_chose_is_masked_but_does_not_block(place):
    text = place.format("walnut-9917")
    assert MASKER.find(text) == set()
    assert MASKER.mask(text) == place.format(MASK)


@pytest.mark.parametrize("text", ORDINARY, ids=range(len(ORDINARY)))
def test_ordinary_text_is_left_alone(text):
    assert MASKER.find(text) == set()
    assert MASKER.mask(text) == text


@pytest.mark.parametrize(
    "line", ["{}\n", "+{}\n", "-{}\r\n", "E     {}\n", "12:00:01 INFO app.keys: {}\n", r"{}\n", '+  "{}\\n"\n', "{} "]
)
def test_a_private_key_loses_its_body_and_keeps_its_surroundings(line):
    masked = [marker("BEGIN"), *[MASK] * len(KEY_BODY), marker("END")]
    text = "\n" + "".join(map(line.format, PRIVATE_KEY))
    assert MASKER.find(text) == set(KEY_BODY)
    assert MASKER.mask(text) == "\n" + "".join(map(line.format, masked))


@pytest.mark.parametrize(
    "lines",
    [PRIVATE_KEY[:3], PRIVATE_KEY[2:], [marker("BEGIN"), "Proc-Type: 4,ENCRYPTED", "", *PRIVATE_KEY[1:]]],
    ids=["no end", "no start", "with headers"],
)
def test_a_private_key_is_masked_when_cut_or_encrypted(lines):
    masked = [MASK if line in KEY_BODY else line for line in lines]
    assert MASKER.mask("\n".join(["before", *lines, "after"])).split("\n") == ["before", *masked, "after"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PASSWORD", "correct-horse-battery"),
        ("PGPASSWORD", "walnut-9917"),
        ("AGENT_KEY", "agent-key-8812"),
        ("accessToken", "login-token-7719"),
        ("SECRET_KEY_BASE", hexadecimal(64)),
        ("API_KEY_2", drawn(20)),
        ("TEST_DSN", "db-4471-local"),
    ],
)
def test_a_setting_with_a_secrets_name_is_a_secret(name, value):
    assert Masker(environ={name: value}).mask(f"got {value}") == f"got {MASK}"
    assert assigned_secrets(f"export {name}={value}\n") == [value]
    assert assigned_secrets(json.dumps({"login": {name: value}})) == [value]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TOKENIZER_NAME", "bert-base-uncased"),
        ("KEYCLOAK_URL", "http://localhost:8080"),
        ("MAX_TOKENS", "10000000"),
        ("SSH_AUTH_SOCK", "/run/agent.4471"),
        ("AWS_REGION", "eu-central-1"),
        ("TOKEN_URL", "https://login.test/oauth2/token"),
        ("PASSWORD_FILE", "secrets/db-2024"),
        ("KEYRING_BACKEND", "keyring.backends.null.Keyring"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "keys/service-account.json"),
        ("SORT_KEY", "created_at_2"),
        ("PAD_TOKEN", "<|endoftext|>"),
        ("API_KEY", "your-api-key-here"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("TEST_DSN", "postgresql://localhost/shop"),
        ("TZ", "Asia/Tokyo"),
        ("DJANGO_SETTINGS_MODULE", "shop.settings"),
        ("GIT_SHA", hexadecimal(40)),
        ("BUILD", UUID),
    ],
)
def test_a_plain_setting_is_no_secret_even_when_passed_in(name, value):
    masker = Masker(assigned_secrets(f"{name}={value}"), {name: value}, passed=[name])
    assert masker.find(f'setting = "{value}"') == set()


def test_a_generated_value_counts_only_when_it_is_passed_in():
    environ = {"UPSTREAM": drawn(32)}
    assert Masker(environ=environ).find(drawn(32)) == set()
    assert Masker(environ=environ, passed=["UPSTREAM", "UNSET"]).find(drawn(32)) == {drawn(32)}


def test_the_password_in_a_variables_url_is_a_secret_by_itself():
    password = "walnut-9917"
    masker = Masker(environ={"DATABASE_URL": f"postgres://app:{password}@db/shop"})
    assert masker.find(f'connect("db", "app", "{password}")') == {password}


def test_a_known_value_is_masked_however_it_is_written():
    masker = Masker(['wal"nut/9917', "\n".join(PRIVATE_KEY)], environ={})
    assert masker.mask(r'wal"nut/9917 wal\"nut/9917 wal%22nut%2F9917') == f"{MASK} {MASK} {MASK}"
    assert masker.mask(f"+{KEY_BODY[1]}\n+{KEY_BODY[2]}\n") == f"+{MASK}\n+{MASK}\n"


@pytest.mark.parametrize("seed", range(5))
def test_masking_is_idempotent_keeps_every_line_and_leaves_nothing_to_find(seed):
    rng = random.Random(seed)
    known = "two-lines-81\nof-a-secret"
    masker = Masker([known], environ={})
    secrets = [known, *PREFIXED_KEYS.values(), *(place.format(secret) for place, secret in PLACED_SECRETS)]
    pieces = [*secrets, *ORDINARY, *PRIVATE_KEY * 5, MASK]
    joints = ["", " ", "\n", "\n+", "\r\n", r"\n", '"', "=", "é", "\0", "\udc80"]
    for _ in range(200):
        text = "".join(rng.choice(pieces) + rng.choice(joints) for _ in range(rng.randint(1, 10)))
        masked = masker.mask(text)
        assert masker.mask(masked) == masked
        assert masked.count("\n") == text.count("\n")
        assert masker.find(masked) == set()


def test_the_catalog_is_not_loaded_until_text_is_scanned():
    code = "import sys, sol_kernel.base.masking as m; m.Masker(); assert 'kingfisher_sdk' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_scan_waits_for_the_catalog_that_is_being_loaded_ahead():
    code = (
        "from sol_kernel.base.secret_rules import catalog\n"
        "catalog.load_ahead()\n"
        "assert catalog._scanner()\n"
        "assert catalog._loaded_scanner.cache_info().misses == 1"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_a_child_that_is_forked_while_the_catalog_loads_can_scan():
    code = (
        "import os, signal\n"
        "from sol_kernel.base.secret_rules import catalog\n"
        "catalog.load_ahead()\n"
        "if not os.fork():\n"
        "    signal.alarm(60)\n"
        "    os._exit(len(list(catalog.catalog_keys('plain text'))))\n"
        "assert os.wait()[1] == 0"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
