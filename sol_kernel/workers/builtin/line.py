"""The HTTP client under a provider's library."""

from __future__ import annotations

from typing import Any

import httpx2

from sol_kernel.workers.endpoints import is_loopback

SILENCE_SECONDS = 600  # a model may think, or a small machine read a prompt, this long before the first word
_CONNECT_SECONDS = 10


class Line(httpx2.AsyncClient):
    """It keeps a reply that came whole, so that it can be read again as one without a second, paid request."""

    def __init__(self, url: str) -> None:
        super().__init__(
            timeout=httpx2.Timeout(SILENCE_SECONDS, connect=_CONNECT_SECONDS),
            follow_redirects=True,
            # Given a transport, the client takes no proxy from the environment.
            transport=httpx2.AsyncHTTPTransport() if is_loopback(url) else None,
        )
        self.whole_reply: httpx2.Response | None = None  # the answer to every request, until it is cleared
        self.first_request: bytes | None = None

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if self.whole_reply:
            return self.whole_reply
        if self.first_request is None:
            self.first_request = await request.aread()
        response = await super().send(request, **options)
        if response.is_success and "json" in response.headers.get("content-type", ""):
            await response.aread()
            self.whole_reply = response
        return response
