"""Plays the whole web in a closed namespace. Each request is a line of JSON in a file."""

import gzip
import json
import socket
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

PAYLOAD = b"echo payload\nexit\n\xff\0"
PACKED = gzip.compress(bytes(1 << 24), mtime=0)


class Handler(BaseHTTPRequestHandler):
    def setup(self):
        super().setup()
        self.note(address=self.connection.getsockname()[0].removeprefix("::ffff:"))

    def note(self, **fields):
        with open(sys.argv[1], "a") as log:
            print(json.dumps(fields), file=log)

    def do_GET(self):
        self.note(path=self.path, headers=dict(self.headers))
        match self.path.partition("?"):
            case "/to", _, target:
                self.answer(302, {"Location": unquote(target), "Set-Cookie": "a=b"})
            case "/loop", _, _:
                self.answer(301, {"Location": "/loop"})
            case "/missing", _, _:
                self.answer(404, {})
            case "/packed", _, _:
                self.answer(200, {"Content-Encoding": "gzip"}, PACKED)
            case "/short", _, _:
                self.answer(200, {"Content-Length": "100"}, b"x")
            case "/endless" | "/slow" as kind, _, _:
                self.answer(200, {})
                while True:
                    self.wfile.write(bytes(1 << 16 if kind == "/endless" else 1))
                    time.sleep(0.01)
            case _:
                self.answer(200, {"Content-Length": len(PAYLOAD)}, PAYLOAD)

    def answer(self, status, headers, body=b""):
        self.send_response_only(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    address_family = socket.AF_INET6

    def server_bind(self):
        self.socket.bind(self.server_address)  # the base class would look its name up

    def handle_error(self, *_):
        pass  # clients hang up on purpose


if __name__ == "__main__":
    servers = {port: Server(("::", port), Handler) for port in (25, 80, 443)}
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[2])
    servers[443].socket = context.wrap_socket(servers[443].socket, server_side=True)
    for server in servers.values():
        threading.Thread(target=server.serve_forever, daemon=True).start()
    print(flush=True)
    sys.stdin.read()
