"""Calls functions in another process, so that a driver that crashes or hangs takes only that process with it."""

from __future__ import annotations

import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any


class WorkerFailure(Exception):
    """A call raised, crashed or hung."""


class Worker:
    """One process, which may take `patience` seconds for each call. After a failure it is only fit to be closed."""

    def __init__(self, patience: float) -> None:
        context = multiprocessing.get_context("spawn")
        self._patience = patience
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        try:
            self._pipe.send((function, args))
            if not self._pipe.poll(self._patience):
                raise WorkerFailure(f"no answer in {self._patience:g} seconds")
            result, error = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join(self._patience)
            code = self._process.exitcode or 0
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            raise WorkerFailure(f"the process died ({cause})") from None
        if error is not None:
            raise WorkerFailure(error)
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    while True:
        try:
            function, args = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send((function(*args), None))
        except Exception as error:
            pipe.send((None, f"{type(error).__name__}: {error}"))
