"""Telling an orchestrator whether the worker is well."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from joblane.units import Duration, seconds


class Health:
    """A heartbeat `file`, an HTTP endpoint on `port`, or both.

    With `stuck_after`, a worker whose threads are all busy and have started no job for that
    long counts as stuck. Without it, only jobs that outlive their timeouts do.
    """

    def __init__(
        self,
        file: str | os.PathLike[str] | None = None,
        *,
        port: int | None = None,
        host: str = "127.0.0.1",
        stuck_after: Duration | None = None,
    ) -> None:
        self.file = Path(file) if file else None
        #: Given 0, this is the port that was picked, once the worker has started.
        self.port = port
        self.stuck_after = None if stuck_after is None else seconds(stuck_after, "stuck_after")
        self._host = host
        self._server: ThreadingHTTPServer | None = None

    def start(self, healthy: Callable[[], bool]) -> None:
        class Probe(BaseHTTPRequestHandler):
            timeout = 5

            def do_GET(self) -> None:
                self.send_response_only(200 if healthy() else 503)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_: object) -> None:
                pass

        if self.port is not None:
            self._server = ThreadingHTTPServer((self._host, self.port), Probe)
            self.port = self._server.server_port
            threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def beat(self, healthy: bool) -> None:
        if self.file and healthy:
            self.file.touch()
        elif self.file:
            self.file.unlink(missing_ok=True)

    def stop(self) -> None:
        self.beat(False)
        if self._server:
            self._server.shutdown()
            self._server.server_close()


def is_fresh(file: Path, max_age: float) -> bool:
    try:
        return time.time() - file.stat().st_mtime <= max_age
    except FileNotFoundError:
        return False
