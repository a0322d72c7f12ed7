"""Notifications that reach a program while its own threads do other things."""

import contextlib
import logging
import threading
from collections.abc import Callable
from typing import Self

from yonder._errors import Error
from yonder._native import Client, Request


class Callback:
    """A handler that runs for each request to `address`, one at a time. See `Client.callback`.

    Any client that is given the address can send those. An exception is logged, and fails only its
    own request.
    """

    def __init__(self, client: Client, handler: Callable[[Request], object]) -> None:
        if not callable(handler):
            raise TypeError(f"a callable is required, not {type(handler).__name__!r}")
        self._service = client.serve(None, allow_all=True)
        self.address = self._service.address
        self._thread = threading.Thread(
            target=self._serve, args=(handler,), name="yonder-callback", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        """Ends it, and waits for the handler to return."""
        self._service.close()
        if self._thread is not threading.current_thread():
            self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _serve(self, handler: Callable[[Request], object]) -> None:
        with contextlib.suppress(Error):  # Its client has ended.
            for request in self._service:
                try:
                    handler(request)
                except Exception:
                    logging.getLogger("yonder").exception("a callback's handler failed")
                    request.close()
                del request  # A call that nobody kept or answered fails now.
