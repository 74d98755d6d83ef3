"""Ports for local jobs, which all share this machine's network."""

import random
import socket
from collections import deque
from contextlib import ExitStack, suppress

from framework_ctl.api.errors import ApiError

# Below the range from which the kernel picks ports for other programs.
_PORTS = range(20000, 32000)
_KEPT = 256
_claims: deque[socket.socket] = deque()


def reserve_port() -> int:
    """A free TCP port. This process holds the UDP port of that number, so no other run picks it too."""
    for port in random.sample(_PORTS, 100):
        with suppress(OSError), ExitStack() as stack, socket.socket() as probe:
            claim = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            claim.bind(("127.0.0.1", port))
            probe.bind(("127.0.0.1", port))
            stack.pop_all()
            _claims.append(claim)
            if len(_claims) > _KEPT:
                _claims.popleft().close()
            return port
    raise ApiError(409, "Conflict", f"found no free port from {_PORTS[0]} to {_PORTS[-1]}")
