"""When to try a delivery again within one run. After that, the outbox takes over."""

import time
from collections.abc import Callable

ATTEMPTS = 4  # enough to outlast a restart of the receiver
FIRST_WAIT = 0.5  # seconds, doubled each time
RETRY_SECONDS = 30  # seconds after which no new attempt starts


class DeliveryError(Exception):
    """Its text is ours alone: libraries and servers repeat addresses and keys in theirs."""

    def __init__(self, cause: str, *, retryable: bool = False, refused: bool = False, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retryable = retryable  # worth another attempt now
        self.refused = refused  # the receiver objects to this message
        self.retry_after = retry_after


def with_retries(attempt: Callable[[], None]) -> None:
    import tenacity

    def wait(call: tenacity.RetryCallState) -> float:
        error = call.outcome.exception() if call.outcome else None
        asked = error.retry_after if isinstance(error, DeliveryError) else 0
        return max(asked, FIRST_WAIT * 2.0 ** (call.attempt_number - 1))

    tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, DeliveryError) and error.retryable),
        stop=tenacity.stop_after_attempt(ATTEMPTS) | tenacity.stop_before_delay(RETRY_SECONDS),
        wait=wait,
        sleep=pause,
        reraise=True,
    )(attempt)


def pause(seconds: float) -> None:
    time.sleep(seconds)
