"""An HTTP server on a free loopback port, which it prints. With a certificate and a key, it speaks TLS."""

import json
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        url = urlsplit(self.path)
        path = [unquote(part) for part in url.path.split("/")[1:]]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        headers = {name.lower(): value.encode("latin-1").decode() for name, value in self.headers.items()}
        query = parse_qs(url.query, keep_blank_values=True)
        seen = {"method": self.command, "path": path, "query": query, "headers": headers, "body": body}
        with Path("requests").open("a") as requests:
            print(json.dumps(seen), file=requests)
        if path[0] == "hang":
            self.rfile.read(1)
            Path("closed").write_text("closed")
            return
        reply = {"empty": b"", "large": b"x" * 20_000_000 + b"the end"}.get(path[0], "状态 ok".encode())
        status = int(path[1]) if path[0] == "status" else 200
        reply = b"" if status == 204 else reply
        self.send_response(status)
        self.send_header("Location", "/moved")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply)

    do_GET = do_POST = do_HEAD = do_PUT = do_DELETE = answer

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if len(sys.argv) > 1:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*sys.argv[1:])
    server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_address[1], flush=True)
server.serve_forever()
