"""Plays nginx, InfluxDB and the public sites that HTTP templates call."""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

written: list[bytes] = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path.startswith("/query"):
            self._answer(200, f"{len(written)} points stored")
        elif "/status/" in self.path:
            self._answer(int(self.path.rpartition("/")[2]), "")
        else:
            self._answer(404 if "thisisnotahash" in self.path else 200, f"Welcome to {self.path}")

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.startswith("/write"):
            written.append(body)
        self._answer(200, "")

    def _answer(self, status: int, text: str) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(f"{text}\n".encode())

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    # One example has two daemons on one port.
    ThreadingHTTPServer.allow_reuse_port = True
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
