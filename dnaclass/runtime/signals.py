"""Act on a signal even while the main thread is deep in BLAS or a kernel."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable
from typing import NoReturn

_PATIENCE = 0.2  # seconds that the main thread has to act on a signal itself


def end_on(numbers: Iterable[int], end: Callable[[int, object], NoReturn]) -> None:
    """Handle these signals, unless they are ignored, by a function that ends the process.

    Python runs handlers only between the main thread's bytecodes, so a second thread stands by.
    `end` may run on both at once.
    """
    handled = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in handled:
        signal.signal(number, end)

    def stand_by() -> None:
        while (number := os.read(reader, 1)[0]) not in handled:
            pass
        time.sleep(_PATIENCE)
        end(number, None)

    threading.Thread(target=stand_by, daemon=True).start()
