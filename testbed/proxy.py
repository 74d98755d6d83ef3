"""A loopback TCP proxy that delays, cuts and silently drops connections."""

import asyncio
from collections import deque
from typing import Self, cast


class Proxy:
    """Forwards its own `port` to `target_port` inside an `async with` block.

    `delay` is added in each direction, so a round trip costs twice as much. While `refusing` is set, new
    connections are closed at once. Both may be changed at any time.
    """

    def __init__(self, target_port: int, delay: float = 0) -> None:
        self.target_port = target_port
        self.delay = delay
        self.refusing = False
        self.ends: set[_End] = set()

    async def __aenter__(self) -> Self:
        self._server = await asyncio.get_running_loop().create_server(
            lambda: _End(self), "127.0.0.1", 0, backlog=1024
        )
        self.port: int = self._server.sockets[0].getsockname()[1]
        self.server = f"https://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        self.cut()
        await asyncio.sleep(0)

    def cut(self) -> None:
        """Resets every open connection, losing whatever is on its way."""
        for end in list(self.ends):
            end.transport.abort()

    def silence(self, *, requests: bool = True) -> None:
        """Open connections stay open but carry no more replies, and by default no more requests."""
        for end in self.ends:
            end.silent = end.silent or requests or not end.faces_client


class _End(asyncio.Protocol):
    """One socket of a proxied connection."""

    def __init__(self, proxy: Proxy, other: _End | None = None) -> None:
        self.silent = False
        self.faces_client = other is None
        self._proxy = proxy
        self._other = other
        self._loop = asyncio.get_running_loop()
        # What was read here and when it is due at the other end. None is the end of the stream.
        self._queue: deque[tuple[float, bytes | None]] = deque()
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._proxy.ends.add(self)
        if self.faces_client:
            self._dialling = self._loop.create_task(self._dial())

    async def _dial(self) -> None:
        try:
            if self._proxy.refusing:
                raise ConnectionRefusedError
            _, self._other = await self._loop.create_connection(
                lambda: _End(self._proxy, self), "127.0.0.1", self._proxy.target_port
            )
        except OSError:
            self.transport.abort()
        else:
            self._deliver()

    def data_received(self, data: bytes) -> None:
        self._forward(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._proxy.ends.discard(self)
        self._forward(None)

    def _forward(self, data: bytes | None) -> None:
        if not self.silent:
            self._queue.append((self._loop.time() + self._proxy.delay, data))
            if self._timer is None:
                self._deliver()

    def _deliver(self) -> None:
        self._timer = None
        while self._queue and self._other:
            due, data = self._queue[0]
            if due > self._loop.time():
                self._timer = self._loop.call_at(due, self._deliver)
                return
            self._queue.popleft()
            if data is None:
                self._other.transport.close()
            elif not self._other.transport.is_closing():
                self._other.transport.write(data)
