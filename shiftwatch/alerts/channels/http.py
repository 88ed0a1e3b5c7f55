"""HTTP requests whose address is a secret."""

import asyncio
import logging
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

import httpx

from shiftwatch.alerts.retry import DeliveryError, with_retries
from shiftwatch.version import __version__

LONGEST_RETRY_AFTER = 24 * 3600  # a wrong header must not silence a channel for longer


def request(method: str, url: str, *, timeout: float, body: object = None, headers: Mapping[str, str] = {}) -> None:
    """Succeeds on a 2xx answer. A redirect fails, since it leads to a host that the user did not name."""
    for library in ("httpx", "httpcore"):  # both log addresses below this level
        logging.getLogger(library).setLevel(logging.WARNING)

    async def exchange() -> None:
        """httpx's own timeout bounds each read, and only a coroutine can be cancelled as a whole."""
        sent = httpx.Headers({"User-Agent": f"shiftwatch/{__version__}"})
        sent.update(headers)
        # Streamed, so that an endless answer is never read.
        async with (
            httpx.AsyncClient(timeout=None) as client,
            asyncio.timeout(timeout),
            client.stream(method, url, json=body, headers=sent) as response,
        ):
            _check(response)

    def attempt() -> None:
        try:
            asyncio.run(exchange())
        except (TimeoutError, httpx.TimeoutException):
            raise DeliveryError(f"no answer in {timeout:g} s. Check the url and the network.", retryable=True) from None
        except httpx.TransportError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise DeliveryError("its certificate is not trusted. Name its issuer's in SSL_CERT_FILE.") from None
            cause = f"the connection failed ({type(error).__name__}). Check the url and the network."
            raise DeliveryError(cause, retryable=True) from None
        except (httpx.InvalidURL, ValueError, OSError, ImportError) as error:
            cause = f"the request cannot be made ({type(error).__name__}). Check the url, proxy and SSL variables."
            raise DeliveryError(cause) from None

    with_retries(attempt)


def _check(response: httpx.Response) -> None:
    code = response.status_code
    if response.is_success:
        return
    answer = f"it answered {code} {httpx.codes.get_reason_phrase(code)}".strip()
    if code in (408, 429) or response.is_server_error:
        wait = seconds_to_wait(response.headers.get("Retry-After", ""))
        raise DeliveryError(f"{answer}. Try again later.", retryable=True, retry_after=wait)
    raise DeliveryError(f"{answer}. Check the url and the key.", refused=code in (400, 413, 422))


def seconds_to_wait(retry_after: str) -> float:
    """The header holds either seconds or a date.

    >>> seconds_to_wait("2"), seconds_to_wait("Wed, 21 Oct 2015 07:28:00 GMT"), seconds_to_wait("soon")
    (2.0, 0, 0)
    """
    try:
        if retry_after.replace(".", "", 1).isdecimal():
            seconds = float(retry_after)
        else:
            seconds = parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
    return min(max(seconds, 0), LONGEST_RETRY_AFTER)
