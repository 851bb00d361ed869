"""Polls for conditions, so that tests need no fixed sleeps."""

import time
from collections.abc import Callable


def wait_until[T](condition: Callable[[], T | None], description: str, timeout: float = 60) -> T:
    """Calls `condition` until it returns a truthy value, and returns that value.

    After `timeout` seconds, raises a TimeoutError that names `description`.
    """
    deadline = time.monotonic() + timeout
    poll_interval = 0.005
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {description}")
        time.sleep(poll_interval)
        poll_interval = min(poll_interval * 1.5, 0.2)
    return result
