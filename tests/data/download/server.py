"""A stand-in for Zenodo on the loopback interface, which misbehaves on request."""

import io
import tarfile
import threading
import zipfile
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import PurePosixPath
from urllib.parse import urlsplit


def tar_of(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=0) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zip_of(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = PurePosixPath(urlsplit(self.path).path).name
        start = int(self.headers.get("Range", "bytes=0-")[len("bytes=") : -1])
        self.server.requests.append((name, start))
        self.server.agents.add(self.headers["User-Agent"])
        faults = self.server.faults[name]
        fault = faults.pop(0) if faults else None
        content = self.server.files.get(name)
        if isinstance(fault, tuple):
            self.send_response(429)
            self.send_header(*fault)
            return self.end_headers()
        if content is None or isinstance(fault, int):
            return self.send_error(fault or 404)
        if start >= len(content):
            return self.send_error(416)
        middle = len(content) // 2
        content = {
            "short": content[:middle],
            "flipped": content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :],
            "page": b"<html>Down for maintenance</html>",
        }.get(fault, content)
        start = 0 if fault == "no ranges" else start
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        self.wfile.write(content[start : start + 100_000] if fault == "dropped" else content[start:])

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(files):
    """`faults[name]` is what a file's next requests get: a status, a header, or a word from `Handler`."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.requests = dict(files), defaultdict(list), []
        server.agents = set()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
