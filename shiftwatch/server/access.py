"""Who may read from the web server."""

from base64 import b64decode
from collections.abc import Collection
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shiftwatch.errors import SettingsError

HEALTH_PATH = "/healthz"
TOKEN_VARIABLE = "SHIFTWATCH_TOKEN"
RESPONSE_HEADERS = {
    "Cache-Control": "private, no-cache",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    """
    >>> [is_loopback(host) for host in ("localhost", "127.0.0.1", "::1", "0.0.0.0", "", "localhost.example.org")]
    [True, True, True, False, False, False]
    """
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_exposure(host: str, token: str | None) -> None:
    if token and not token.strip():
        raise SettingsError(f"{TOKEN_VARIABLE} holds only white space. Set it to a long random token, or unset it.")
    if not is_loopback(host) and not token:
        raise SettingsError(
            f"Listening on {host!r} would show the reports to the network. "
            f"Set {TOKEN_VARIABLE} to a long random token, or leave out --host."
        )


class Gate:
    """With a token, every request but the health check must carry it."""

    def __init__(self, app: ASGIApp, token: str | None, hosts: Collection[str]) -> None:
        self.app, self.hosts = app, hosts
        self.token = (token or "").strip().encode()  # one read from a file often ends in a line break

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(RESPONSE_HEADERS)
            await send(message)

        guarded = scope["type"] != "lifespan" and scope["path"] != HEALTH_PATH
        refusal = self._refusal(Headers(scope=scope)) if guarded else None
        await (refusal or self.app)(scope, receive, send_marked)

    def _refusal(self, headers: Headers) -> Response | None:
        if not self.token:
            if self._is_our_name(headers.get("host", "localhost")):
                return None
            return PlainTextResponse(f"Unknown host name. Put it in public_url, or set {TOKEN_VARIABLE}.\n", 403)
        if compare_digest(_offered(headers.get("authorization", "")), self.token):
            return None
        challenge = {"WWW-Authenticate": 'Basic realm="shiftwatch", charset="UTF-8"'}
        return PlainTextResponse("Give the token, as a bearer token or as the password of any user.\n", 401, challenge)

    def _is_our_name(self, host: str) -> bool:
        """Any web page can point its own name at loopback, and would then read us through the user's browser."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        return is_loopback(name) or name in self.hosts


def _offered(authorization: str) -> bytes:
    scheme, _, value = authorization.encode("latin-1").partition(b" ")
    if scheme.lower() == b"bearer":
        return value.strip()
    try:
        return b64decode(value).partition(b":")[2] if scheme.lower() == b"basic" else b""
    except ValueError:
        return b""
