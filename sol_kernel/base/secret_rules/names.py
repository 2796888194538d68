"""Says, from the name of a variable or a setting, whether it holds a secret."""

import enum
import functools
import re


class Holds(enum.Enum):
    SECRET = enum.auto()  # DB_PASSWORD, apiKey
    MAYBE_SECRET = enum.auto()  # MAPS_KEY, TOKEN_FOR_CI
    UNKNOWN = enum.auto()  # TZ, KEYCLOAK
    NO_SECRET = enum.auto()  # TOKEN_URL, SORT_KEY, GIT_SHA


def _words(listing: str) -> frozenset[str]:
    return frozenset(listing.split())


_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# These count at the end of a longer word too, as in PGPASSWORD.
_SECRET_ENDINGS = ("password", "passwd", "passphrase", "secret", "token", "credential", "credentials")
_SECRET_WORDS = _words("auth authorization bearer creds dsn pass pat psk pw pwd")
_PLURALS = _words("keys passwords secrets tokens")
_SECRET_KINDS_OF_KEY = _words(
    "access account admin api app application auth client consumer deploy encryption hmac license master private "
    "secret service shared signing subscription"
)
# Before "key" or "token", these name something that opens nothing.
_HARMLESS_KINDS = _words(
    "bos cache cancellation change cls continuation csrf dedup eos foreign gpg group hash host hot idempotency index "
    "lock lookup mask max min next num object pad page pagination partition primary range request routing row sep "
    "shard site socket sort storage sync unique unk websocket xsrf"
)
_PUBLIC = _words("pub public publishable")
# At the end of a name, these say that the value only describes a secret, or points at one.
_DESCRIPTIONS = _words(
    "algorithm arn backend checksum class cmd command commit count digest dir directory domain enabled endpoint env "
    "etag expiry field file filename fingerprint format hash hasher header helper host id ids integrity issuer label "
    "length limit location method mode model module name param path pattern policy port prefix provider ref regex "
    "region revision scheme scope sha size sock socket store suffix timeout ttl type uri url user username uuid var "
    "version"
)
# At the end of a name, these only say how the secret is written, or which one it is.
_VARIANTS = _words("b base data dev hex live new old prod production raw staging str string test v value")


@functools.lru_cache(maxsize=4096)
def what_it_holds(name: str) -> Holds:
    """Return what the name says of its value. Whole words count, so TOKENIZER is no TOKEN."""
    words = [word.lower() for word in _WORD.findall(name)]
    while words and words[-1] in _VARIANTS:
        words.pop()
    if not words:
        return Holds.UNKNOWN
    *before, last = words
    kind = before[-1] if before else ""
    if last in _DESCRIPTIONS or _PUBLIC.intersection(words):
        return Holds.NO_SECRET
    if last in ("key", "keys", "token", "tokens") and kind in _HARMLESS_KINDS:
        return Holds.NO_SECRET
    if _is_secret_word(last) or (last == "key" and kind in _SECRET_KINDS_OF_KEY):
        return Holds.SECRET
    if any(word == "key" or word in _PLURALS or _is_secret_word(word) for word in words):
        return Holds.MAYBE_SECRET
    return Holds.UNKNOWN


def _is_secret_word(word: str) -> bool:
    if word.endswith("key"):
        return word.removesuffix("key") in _SECRET_KINDS_OF_KEY
    return word in _SECRET_WORDS or word.endswith(_SECRET_ENDINGS)
