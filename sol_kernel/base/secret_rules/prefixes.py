"""Finds the commonest keys by their prefix alone.

The catalog wants a key's exact length, and often its checksum or its vendor's name nearby. These rules want less, so
they also catch a key that was cut short, or whose format has changed.
"""

import re
from collections.abc import Iterator

from sol_kernel.base.secret_rules.context import stands_alone
from sol_kernel.base.secret_rules.hit import Hit
from sol_kernel.base.secret_rules.looks import is_placeholder, looks_generated, reads_as_words

# Each pattern starts with a literal and ends with its only long repeat, so a scan is quick and linear.
_KEYS = [
    re.compile(pattern)
    for pattern in (
        # Model providers
        r"sk-(?P<body>[\w-]{20,})",  # OpenAI, Anthropic, OpenRouter, DeepSeek and others
        r"csk-(?P<body>[a-z0-9]{32,})",  # Cerebras
        r"gsk_(?P<body>[A-Za-z0-9]{32,})",  # Groq
        r"xai-(?P<body>[A-Za-z0-9]{32,})",
        r"hf_(?P<body>[A-Za-z0-9]{30,})",
        r"r8_(?P<body>[A-Za-z0-9]{30,})",  # Replicate
        r"fw_(?P<body>[A-Za-z0-9]{22,})",  # Fireworks
        r"pplx-(?P<body>[A-Za-z0-9]{32,})",
        r"nvapi-(?P<body>[\w-]{40,})",
        r"tvly-(?P<body>[\w-]{24,})",  # Tavily
        r"jina_(?P<body>[\w-]{40,})",
        r"lsv2_(?:pt|sk)_(?P<body>\w{32,})",  # LangSmith
        # Clouds
        r"A(?:KIA|SIA)(?P<body>[A-Z0-9]{16})\b",
        r"AIza(?P<body>[\w-]{35,})",
        r"ya29\.(?P<body>[\w.-]{30,})",
        r"GOCSPX-(?P<body>[\w-]{24,})",
        r"1//0(?P<body>[\w-]{40,})",  # Google's refresh token
        r"do[opr]_v1_(?P<body>[A-Za-z0-9]{40,})",  # DigitalOcean
        r"hv[sb]\.(?P<body>[\w-]{24,})",  # Vault
        # Code hosts and package registries
        r"gh[pousr]_(?P<body>[A-Za-z0-9]{30,})",
        r"github_pat_(?P<body>\w{30,})",
        r"gl(?:pat|rt|dt|ptt)-(?P<body>[\w-]{20,})",
        r"npm_(?P<body>[A-Za-z0-9]{36,})",
        r"pypi-Ag(?P<body>[\w-]{50,})",
        r"dckr_[po]at_(?P<body>[\w-]{24,})",
        # Services
        r"sk_(?:live|test)_(?P<body>[A-Za-z0-9]{16,})",  # Stripe
        r"rk_(?:live|test)_(?P<body>[A-Za-z0-9]{16,})",
        r"whsec_(?P<body>[A-Za-z0-9+/]{24,})",
        r"x(?:ox[abeprs]|app)-(?P<body>[A-Za-z0-9-]{20,})",  # Slack
        r"SG\.(?P<body>[\w-]{16,32}\.[\w-]{30,})",  # SendGrid
        r"hooks\.slack\.com/services/(?P<body>[\w/]{30,})",
        r"discord(?:app)?\.com/api/webhooks/\d{1,24}/(?P<body>[\w-]{40,})",
    )
]
_TELEGRAM_TOKEN = re.compile(r":(?<=\d{8}:)(AA[\w-]{32,})")
_DOTTED_TOKEN = re.compile(r"eyJ[\w-]{10,}+(?:\.[\w-]*+){0,4}")
_SIGNED_JWT = re.compile(r"[\w-]+\.eyJ[\w-]{10,}\.[\w-]{10,}")
# The start of the claims {"sub":"1234567890", which manuals of JSON Web Tokens use.
_SAMPLE_CLAIMS = ".eyJzdWIiOiIxMjM0NTY3ODkwI"
_SHORT_WORDS = re.compile(r"(?>(?:[a-z0-9]{1,9}+(?:[-_]|\Z))+)")


def prefixed_keys(text: str) -> Iterator[Hit]:
    """Yield each key that has a well-known prefix."""
    for pattern in _KEYS:
        for match in pattern.finditer(text):
            if stands_alone(text, match.start()) and _could_be_real(match["body"]):
                yield Hit(*match.span())
    for match in _TELEGRAM_TOKEN.finditer(text):
        if looks_generated(match[1]):
            yield Hit(*match.span(1))


def web_tokens(text: str) -> Iterator[Hit]:
    """Yield each signed JSON Web Token."""
    for match in _DOTTED_TOKEN.finditer(text):
        token = _SIGNED_JWT.match(text, *match.span())
        if token and _SAMPLE_CLAIMS not in token[0] and not is_placeholder(token[0]):
            yield Hit(*token.span())


def _could_be_real(body: str) -> bool:
    if is_placeholder(body) or not body.strip("0") or _SHORT_WORDS.fullmatch(body):
        return False
    # Random capitals can often be pronounced, so they are not tested for words.
    return (body.isupper() and body.isalnum()) or not reads_as_words(body)
