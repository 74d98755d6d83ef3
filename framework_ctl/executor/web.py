"""HTTP requests to registries and artifact servers."""

import ssl
import time
from collections.abc import Callable
from functools import cache
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib import request
from urllib.error import HTTPError
from urllib.parse import urlsplit

_PAUSES = (0.2, 1, 3)
_TIMEOUT_SECONDS = 60


class _Redirects(request.HTTPRedirectHandler):
    """Headers may hold credentials, so they follow a redirect only within one origin."""

    def redirect_request(self, req: request.Request, *rest: Any, **named: Any) -> request.Request | None:
        new = super().redirect_request(req, *rest, **named)
        if new and urlsplit(new.full_url)[:2] != urlsplit(req.full_url)[:2]:
            new.headers = {name: value for name, value in new.headers.items() if name == "Accept"}
        return new


@cache
def tls_context(authority: str | None) -> ssl.SSLContext:
    """Checks the chain and the name. Like Go, it accepts an in-house authority with no key identifiers."""
    context = ssl.create_default_context(cadata=authority or None)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def open_url(
    url: str, headers: dict[str, str], method: str = "GET", body: Any = None, authority: str | None = None
) -> HTTPResponse:
    if urlsplit(url).scheme not in ("http", "https"):
        raise ValueError("the URL must start with http:// or https://")
    message = request.Request(url, body, headers, method=method)
    trust = request.HTTPSHandler(context=tls_context(authority))
    response: HTTPResponse = request.build_opener(_Redirects, trust).open(message, timeout=_TIMEOUT_SECONDS)
    return response


def with_retries[T](attempt: Callable[[], T]) -> T:
    for pause in _PAUSES:
        try:
            return attempt()
        except HTTPError as error:
            if error.code < 500 and error.code not in (408, 429):
                raise
        except OSError, HTTPException:
            pass
        time.sleep(pause)
    return attempt()
