"""Which of a cluster's addresses may be used."""

from __future__ import annotations

import ipaddress
from typing import NamedTuple
from urllib.parse import urlsplit

_SCHEMES = ("tcp", "tls")
_DASK_PORT = 8786


class Address(NamedTuple):
    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"

    @property
    def is_safe(self) -> bool:
        """Whoever can connect over plain TCP can run code, and read what is sent."""
        if self.scheme == "tls" or self.host == "localhost":
            return True
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return False


def parse_address(text: str) -> Address | None:
    """As Dask reads it, where no scheme means tcp. None if it is no tcp or tls address."""
    text = text.strip()
    try:
        parts = urlsplit(text if "://" in text else f"tcp://{text}")
        port = _DASK_PORT if parts.port is None else parts.port
    except ValueError:
        return None
    has_more = parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc
    if parts.scheme not in _SCHEMES or not parts.hostname or has_more:
        return None
    return Address(parts.scheme, parts.hostname, port)
