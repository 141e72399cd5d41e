"""A Hub on loopback, with one repository, whose large files are redirected to a second server as the real Hub's are."""

import hashlib
import json
import threading
from collections import defaultdict
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

REPOSITORY = "acme/tiny"
LARGE_FILES = (".safetensors", ".gguf")


@dataclass
class Seen:
    method: str
    name: str
    storage: bool
    authorization: str | None
    range: str | None


def etag_of(name, data):
    if name.endswith(LARGE_FILES):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def reply(self, status, headers, body=b"", sent=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:sent])

    def do_GET(self):
        if self.path.startswith("/api/models/"):
            return self.send_listing(*self.path.removeprefix("/api/models/").split("/revision/"))
        hub = self.server.hub
        storage = self.server is hub.storage
        repository, route, rest = self.path[1:].partition("/resolve/" if "/resolve/" in self.path else "/cached/")
        revision, name = map(unquote, rest.split("/", 1))
        hub.seen.append(Seen(self.command, name, storage, self.headers["Authorization"], self.headers["Range"]))
        commit = hub.references.get(revision, revision)
        if hub.hung:
            hub.released.wait(30)
        if hub.statuses:
            return self.reply(hub.statuses.pop(), {})
        if repository != REPOSITORY:
            return self.reply(401, {"X-Error-Code": "RepoNotFound"})
        if hub.token and not storage and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.reply(403 if self.headers["Authorization"] else 401, {"X-Error-Code": "GatedRepo"})
        if commit not in hub.commits:
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        if name not in hub.commits[commit]:
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        data = hub.commits[commit][name]
        etag = f'"{etag_of(name, data)}"'
        if route == "/cached/":
            return self.send_file(name, data, {"ETag": etag, "X-Repo-Commit": commit})
        headers = {
            "X-Repo-Commit": commit,
            "X-Linked-Etag": etag,
            "Location": f"/{REPOSITORY}/cached/{commit}/{quote(name)}",
        }
        if name.endswith(LARGE_FILES):
            headers |= {"X-Linked-Size": len(data), "Location": hub.url(hub.storage) + headers["Location"]}
        self.reply(302, headers | hub.headers, b"Found")

    do_HEAD = do_GET

    def send_listing(self, repository, revision):
        hub = self.server.hub
        hub.seen.append(Seen(self.command, "", False, self.headers["Authorization"], None))
        commit = hub.references.get(unquote(revision), revision)
        if repository != REPOSITORY:
            return self.reply(401, {"X-Error-Code": "RepoNotFound"})
        if commit not in hub.commits:
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        files = [{"rfilename": name} for name in hub.commits[commit]]
        self.reply(200, {}, json.dumps({"sha": commit, "siblings": files}).encode())

    def send_file(self, name, data, headers):
        hub = self.server.hub
        fault = hub.faults[name].pop(0) if self.command == "GET" and hub.faults[name] else None
        if isinstance(fault, threading.Barrier):
            fault.wait(10)
        data = {"corrupt": data[:-1] + bytes([data[-1] ^ 1]), "long": data * 2}.get(fault, data)
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and fault != "no ranges" else 0
        if start:
            headers = headers | {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}
        sent = 100_000 if fault in ("cut", "stall", "pause") else None
        self.reply(206 if start else 200, headers, data[start:], sent)
        if fault in ("stall", "pause"):
            hub.released.wait(30)
        if fault == "pause":
            self.wfile.write(data[start + sent :])
        self.close_connection = sent is not None


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):
        """Clients hang up on purpose here."""


class MockHub:
    def __init__(self):
        self.commits, self.references, self.seen = {}, {}, []
        self.token = None  # If set, the repository is gated.
        self.headers = {}  # These replace a redirect's own.
        self.statuses = []  # The next requests fail with these.
        self.faults = defaultdict(list)  # What goes wrong in the next downloads of a file.
        self.hung = False
        self.released = threading.Event()
        self.front, self.storage = self.servers = [Server(("127.0.0.1", 0), Handler) for _ in range(2)]
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def url(self, server):
        return f"http://127.0.0.1:{server.server_port}"

    def publish(self, files, reference="main"):
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit], self.references[reference] = files, commit
        return commit

    def downloads(self):
        """The ranges that were asked of the storage server."""
        return [seen.range for seen in self.seen if seen.storage and seen.method == "GET"]

    def close(self):
        self.released.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()
