"""Makes Ctrl-C, SIGTERM and SIGHUP end a command quietly, and through its clean-up."""

from __future__ import annotations

import _thread
import signal
import sys
import threading
from typing import Any, Self

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")
_AGAIN_SECONDS = 0.01


class Signals:
    """Each raises KeyboardInterrupt. Libraries may wrap that, so the signal is noted too."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._handlers: dict[int, Any] = {}
        self._hook = sys.unraisablehook

    def _stop(self, number: int, frame: object) -> None:
        self.received = self.received or number
        raise KeyboardInterrupt

    def _unraisable(self, error: Any) -> None:
        """An interrupt that lands in a finalizer is dropped, so it is sent again."""
        if not (self.received and isinstance(error.exc_value, KeyboardInterrupt)):
            self._hook(error)
            return
        timer = threading.Timer(_AGAIN_SECONDS, self._again, [self.received])
        timer.daemon = True
        timer.start()

    def _again(self, number: signal.Signals) -> None:
        if self._handlers:
            _thread.interrupt_main(number)

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name) for name in _NAMES if hasattr(signal, name)):
                # One that is ignored, as under nohup, stays so.
                if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                    self._handlers[number] = signal.signal(number, self._stop)
            sys.unraisablehook = self._unraisable
        return self

    def __exit__(self, *error: object) -> None:
        sys.unraisablehook = self._hook
        while self._handlers:
            signal.signal(*self._handlers.popitem())
