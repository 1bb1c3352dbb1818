"""A proxy that makes an emulator seem far away, for as long as a file exists.

A request goes on at once and its answer is held back, so the emulator's own time is part of the
round trip and is not added to it.
"""

import asyncio
import contextlib
import sys
import tempfile
from pathlib import Path
from time import monotonic
from urllib.parse import urlsplit

from tests.support.emulators import ROOT, environment, free_port, serving


@contextlib.contextmanager
def slow_proxy(endpoint, round_trip):
    """Yield the proxy's endpoint, and the path of the file that turns the delay on."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        switch = Path(folder, "slow")
        arguments = map(str, [port, urlsplit(endpoint).port, round_trip, switch])
        with serving([sys.executable, "-m", __name__, *arguments], port, environment(), cwd=ROOT):
            yield f"http://127.0.0.1:{port}", switch


async def _serve(port, upstream, round_trip, switch):
    async def converse(from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", upstream)
        due = 0

        async def note_request():
            nonlocal due
            due = monotonic() + round_trip * switch.exists()

        await asyncio.gather(
            _copy(from_client, to_server, note_request),
            _copy(from_server, to_client, lambda: asyncio.sleep(due - monotonic())),
        )

    server = await asyncio.start_server(converse, "127.0.0.1", port)
    await server.serve_forever()


async def _copy(reader, writer, before_each):
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        while data := await reader.read(2**16):
            await before_each()
            writer.write(data)


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), Path(sys.argv[4])))
