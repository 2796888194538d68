"""Finds vendors' keys with Kingfisher's maintained rules. It only scans: no key is ever tried or sent anywhere.

Kingfisher is a large native library, so it comes with the `secrets` extra. The other rules know the common vendors.
"""

from __future__ import annotations

import functools
import importlib.util
import os
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from sol_kernel.base.secret_rules.context import stands_alone
from sol_kernel.base.secret_rules.hit import Hit
from sol_kernel.base.secret_rules.looks import looks_generated

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

# Our own rules cover these, and report the secret alone, without the text around it.
_COVERED_HERE = re.compile(r"\.(?:generic-|curl-|jwt|private-key|mongodb-connection|kubernetes-|gcp-service-account)")
_NOT_SECRET = re.compile(r"-id(?:\.\d+)?$|-pub-|-public-key")
_PACKAGE = "kingfisher_sdk"
_loading = threading.Lock()
# A fork waits for the rules, since its child would lack the thread that is loading them.
os.register_at_fork(before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release)


@functools.cache
def load_ahead() -> None:
    """Start to load the rules, which leaves Python free. An exit waits for it, so call it only if a scan is due."""

    def load() -> None:
        with suppress(Exception):  # the first scan tries again, and raises it
            _scanner()

    with suppress(ImportError):
        importlib.import_module(_PACKAGE)  # here, since imports in two threads can block one another
        threading.Thread(target=load, name="sol-kernel secret rules", daemon=False).start()


def _scanner() -> Scanner | None:
    with _loading:
        return _loaded_scanner()


@functools.cache
def _loaded_scanner() -> Scanner | None:
    if not importlib.util.find_spec(_PACKAGE):
        return None
    # Loading the rules takes a moment, and compiling them into the user's cache folder takes seconds, once.
    from kingfisher_sdk import Scanner

    # With no `policy`, a comment in the text cannot switch a rule off.
    return Scanner(base64=False)


def catalog_keys(text: str) -> Iterator[Hit]:
    """Yield each key that a rule of the catalog knows. The text must be ASCII, since offsets count bytes."""
    scanner = _scanner() if text else None
    if not scanner:
        return
    # Text with NULs in it would be decoded as UTF-16, which moves the offsets.
    text = text.replace("\0", " ")
    # The catalog's rule for private keys, which we do not use, is slow on many markers that never close.
    text = text.replace("PRIVATE KEY", "PRIVATE_KEY")
    for finding in scanner.scan(text):
        if not finding.visible or _COVERED_HERE.search(finding.rule_id) or _NOT_SECRET.search(finding.rule_id):
            continue
        start = finding.location["start_offset"]
        end = finding.location["end_offset"]
        if stands_alone(text, start) and looks_generated(text[start:end]):
            yield Hit(start, end)
