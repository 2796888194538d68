"""What a provider's error means: whether the call may have been charged, and whether another try can help."""

from __future__ import annotations

import re
from http import HTTPStatus

from pydantic_ai import exceptions as errors

_OVERLOADED = 529  # Anthropic's own status
_TURNED_AWAY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE, _OVERLOADED)
_LASTING_SERVER_ERRORS = (HTTPStatus.NOT_IMPLEMENTED, HTTPStatus.HTTP_VERSION_NOT_SUPPORTED)
_PASSING = (
    errors.ModelRateLimitError,
    errors.ModelUnavailableError,
    errors.ModelServerError,
    errors.ModelConnectionError,
    errors.ModelEmptyResponseError,
)
# pydantic-ai knows a vendor's words only on that vendor's own protocol, and gateways pass them on in any.
_TOO_LONG = re.compile(
    "|".join(
        [
            r"context[_ ](length|window|size)[_ ](has been )?exceeded",  # OpenAI's code, llama.cpp
            r"maximum (context|prompt|model) length",  # OpenAI, vLLM, OpenRouter, Mistral, xAI
            r"exceed(s|ed)?[_ ](the )?(model's )?(available |max |maximum )?context",  # OpenAI, llama.cpp, Ollama
            r"(prompt|input) (is )?too long",  # Anthropic, Bedrock, Ollama
            r"input token count.{0,40}exceeds",  # Gemini
            r"longer than the model's context length",  # SGLang
            r"context length is only",  # vLLM
            r"(greater than the|overflows.{0,60}) context length",  # LM Studio
            r"reduce the length of the messages",  # Groq
            r"exceeded model token limit",  # Moonshot
            r"ContextWindowExceeded",  # LiteLLM
        ]
    ),
    re.IGNORECASE,
)
_STREAMING = re.compile(r"\bstream(ing|_options)?\b", re.IGNORECASE)


def status_of(error: errors.ModelAPIError) -> int | None:
    return error.status_code if isinstance(error, errors.ModelHTTPError) else None


def is_rate_limit(error: errors.ModelAPIError) -> bool:
    return isinstance(error, errors.ModelRateLimitError) or status_of(error) == HTTPStatus.TOO_MANY_REQUESTS


def is_overflow(error: errors.ModelAPIError) -> bool:
    if isinstance(error, errors.ModelContextWindowExceededError):
        return True
    if is_rate_limit(error):
        return False
    return status_of(error) == HTTPStatus.REQUEST_ENTITY_TOO_LARGE or bool(_TOO_LONG.search(f"{error} {error.body}"))


def is_about_the_key(error: errors.ModelAPIError) -> bool:
    return isinstance(error, errors.ModelAuthenticationError) or status_of(error) == HTTPStatus.UNAUTHORIZED


def refuses_streaming(error: errors.ModelAPIError) -> bool:
    is_refusal = status_of(error) in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
    return is_refusal and not error.in_stream and bool(_STREAMING.search(str(error.body)))


def never_connected(error: errors.ModelAPIError) -> bool:
    return isinstance(error, errors.ModelConnectionError) and error.phase in ("pool", "connect")


def was_free(error: errors.ModelAPIError) -> bool:
    """Whether the call ended before any model worked on it."""
    if never_connected(error) or is_overflow(error):
        return True
    if error.in_stream:
        return False
    status = status_of(error)
    if status is None:
        return isinstance(error, errors.ModelRequestRejectedError)
    return status in _TURNED_AWAY or HTTPStatus.BAD_REQUEST <= status < HTTPStatus.INTERNAL_SERVER_ERROR


def may_pass(error: errors.ModelAPIError) -> bool:
    status = status_of(error) or 0
    if isinstance(error, errors.ModelQuotaExceededError) or status in _LASTING_SERVER_ERRORS:
        return False
    return isinstance(error, _PASSING) or status in _TURNED_AWAY or status >= HTTPStatus.INTERNAL_SERVER_ERROR
