"""Exit codes and signal handling for the harness's commands."""

import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from harness.install import SetupError


def run_main(main: Callable[[], int]) -> NoReturn:
    """Runs `main` and exits with its return value.

    SIGTERM raises KeyboardInterrupt, like Ctrl-C, so that temporary files are removed.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except SetupError as error:
        sys.exit(str(error))
