"""A mock of the list, metadata and download calls of the GCS JSON API, on loopback.

It serves the directory in its argument and prints its port. It needs its own process, because the
client holds the GIL during some requests.
"""

import json
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit


class GcsHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, objects = urlsplit(self.path), self.server.objects
        name, query = unquote(url.path.partition("/o/")[2]), parse_qs(url.query)
        status, prefix = 200, query.get("prefix", [""])[0]
        if not name:
            items = [self.describe_object(name) for name in objects if name.startswith(prefix)]
            body = json.dumps({"items": items}).encode()
        elif name not in objects:
            status, body = 404, b"{}"
        elif query.get("alt") == ["media"]:
            start = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0]
            body = objects[name][int(start) :]
        else:
            body = json.dumps(self.describe_object(name)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with suppress(BrokenPipeError):
            self.wfile.write(body)

    def describe_object(self, name):
        size, updated = str(len(self.server.objects[name])), "2026-01-01T00:00:00Z"
        return {
            "bucket": "archive",
            "name": name,
            "size": size,
            "updated": updated,
            "generation": "1",
        }

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    root, server = Path(sys.argv[1]), ThreadingHTTPServer(("127.0.0.1", 0), GcsHandler)
    paths = sorted(filter(Path.is_file, root.rglob("*")))
    server.objects = {str(path.relative_to(root)): path.read_bytes() for path in paths}
    print(server.server_port, flush=True)
    server.serve_forever()
