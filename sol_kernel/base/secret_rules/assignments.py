"""Finds keys that have no prefix: a generated value that follows a secret's name, in code, settings or a header."""

import re
from collections.abc import Iterator

from sol_kernel.base.secret_rules.hit import Hit
from sol_kernel.base.secret_rules.looks import is_uuid, looks_generated
from sol_kernel.base.secret_rules.names import Holds, what_it_holds

_MAX_NAME_LENGTH = 60
_MIN_PASSWORD_LENGTH = 12
_MIN_KEY_LENGTH = 16
_MIN_LENGTH_UNDER_A_VAGUE_NAME = 24

_REST = rf"""
    [\w-]{{0,30}}+ (?P<name_end>)
    (?P<link>
        (?:\\?["'])? \]? [ \t]{{0,40}}+
        (?P<sign> :[ ]?[\w\[\] |]{{1,30}}?[ ]= | :=? | =>? ) [ \t]{{0,40}}+
        (?: \(\r?\n[+-]?[ \t]{{0,40}}+ | secretstr\( )?
      | ["'],[ ]?(?=["'])   # setenv("API_KEY", "...")
      | \((?=["'])          # setPassword("...")
      | >                   # <password>...</password>
      | [ ](?:is[ ])?       # --token ..., Bearer ...
    )
    (?:
        # Looking ahead lets the scan go on inside the quotes, where a URL may hold another name.
        [bru]? \\? (?P<quote>["'`]) (?= (?P<quoted>[^\s"'`\\]{{{_MIN_PASSWORD_LENGTH},}}+) \\? (?P=quote) )
      | (?P<bare> [^\s"'`,;&=\\()\[\]{{}}<>]{{{_MIN_PASSWORD_LENGTH},}}+ ={{0,2}}+ ) (?![(\[])
    )
"""
# One pattern a word, since a pattern that starts with a literal is many times quicker. They run on lower-cased text.
_WORDS = ("key", "token", "secret", "pass", "pwd", "auth", "bearer", "cred", "_pat")
_ASSIGNMENTS = [re.compile(word + _REST, re.VERBOSE) for word in _WORDS]
_NAME_BACKWARDS = re.compile(r"[\w-]*")
_SIGNED_URL = re.compile(r"sig=(?<=[?&;]sig=)([\w%+/=]{40,})")

_TOKEN_CHARACTERS = re.compile(r"[\w+/=.~:|%-]+")
# Without quotes or digits, these are an attribute, or a name such as Ed25519PrivateKey.
_CODE = re.compile(r"(?:self|this|cls)\.|[\w.]{0,60}(?:Key|Token|Secret|Pass|Auth|Credential|_KEY|_key)")
_NOT_A_KEY = re.compile(
    r"""
      [a-z][a-z0-9+]*:// | arn: | urn: | [.~]{1,2}/ | /(?:[a-z_.-]+/){2}   # a place
    | (?:sha\d+|md5|pbkdf2\w*|argon2\w*|bcrypt|scrypt)[-:=$] | \$\w{1,9}\$   # a hash
    | pk[_.-] | AAAA[BC]3Nza | MIIBIjAN | MIGfMA0 | MFkwEwYH               # a public key
    | -{0,2}[A-Za-z][A-Za-z_-]{4,40}=\w                                    # an option
    | eyJ[\w-]+\.eyJ                                                       # left to the rule for web tokens
    """,
    re.VERBOSE,
)


def assigned_keys(text: str) -> Iterator[Hit]:
    """Yield each generated value that follows a secret's name. The text must be ASCII, so that offsets hold."""
    lowered = text.lower()
    for pattern in _ASSIGNMENTS:
        for match in pattern.finditer(lowered):
            start, end = match.span("quoted" if match["quote"] else "bare")
            name = _name_ending_at(text, match.start("name_end"))
            value = text[start:end]
            is_code = (match["bare"] or value.isalpha()) and _CODE.match(value)
            is_list_of_names = "," in match["link"] and not (name.isupper() or "-" in name)
            if not is_code and not is_list_of_names and _is_secret(name, value, is_assigned=bool(match["sign"])):
                yield Hit(start, end)
    for match in _SIGNED_URL.finditer(text):
        if looks_generated(match[1]):
            yield Hit(*match.span(1))


def _name_ending_at(text: str, end: int) -> str:
    before = text[max(0, end - _MAX_NAME_LENGTH) : end]
    match = _NAME_BACKWARDS.match(before[::-1])
    name = match[0][::-1] if match else ""
    follows_an_escape = before.removesuffix(name).endswith("\\") and name.startswith(("n", "t"))
    return name[1:] if follows_an_escape else name


def _is_secret(name: str, value: str, *, is_assigned: bool) -> bool:
    holds = what_it_holds(name)
    if holds is Holds.SECRET:
        may_hold_symbols = any(word in name.lower() for word in ("pass", "pwd", "secret"))
        fits = may_hold_symbols or (len(value) >= _MIN_KEY_LENGTH and bool(_TOKEN_CHARACTERS.fullmatch(value)))
    elif holds is Holds.MAYBE_SECRET:
        # A bare "key" is nearly always a map's, but MAPS_KEY is seldom anything but a credential.
        is_qualified = name.lower().endswith(("_key", "-key")) or (name.isupper() and "_" in name)
        is_long_token = len(value) >= _MIN_LENGTH_UNDER_A_VAGUE_NAME and bool(_TOKEN_CHARACTERS.fullmatch(value))
        fits = is_assigned and is_qualified and is_long_token and not is_uuid(value)
    else:
        fits = False
    return fits and not _NOT_A_KEY.match(value) and looks_generated(value)
