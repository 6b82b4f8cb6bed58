"""A name node and a data node on the loopback address, after Hadoop's WebHDFS REST API."""

import json
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from posixpath import basename, dirname
from urllib.parse import parse_qsl, unquote, urlsplit

HOST = "127.0.0.1"


class Hdfs:
    def __init__(self):
        self.files = {}
        self.folders = {"/"}
        self.requests = []  # Each is the node, the operation and the path.
        self.failing_reads = 0  # The data node answers so many with an error.
        self.renames = True
        self.tells_versions = True
        self._versions = {}
        self._clock = count(1_700_000_000_000)
        self.lock = threading.Lock()

    def put(self, path, data):
        self.mkdirs(dirname(path))
        self.files[path], self._versions[path] = data, next(self._clock)

    def mkdirs(self, path):
        while path not in self.folders:
            self.folders.add(path)
            path = dirname(path)

    def name_node(self, operation, path, query):
        """A JSON answer, or None to send the client on to the data node."""
        match operation:
            case "GETFILESTATUS":
                return {"FileStatus": self._status(path, "")}
            case "LISTSTATUS":
                self._status(path, "")
                inside = [p for p in (*self.files, *self.folders) if dirname(p) == path != p]
                statuses = [self._status(p, basename(p)) for p in inside]
                return {"FileStatuses": {"FileStatus": statuses}}
            case "MKDIRS":
                self.mkdirs(path)
                return {"boolean": True}
            case "DELETE":
                return {"boolean": self.files.pop(path, None) is not None}
            case "RENAME":
                new = query["destination"]
                new = f"{new}/{basename(path)}" if new in self.folders else new
                if done := self.renames and path in self.files and new not in self.files:
                    self.files[new] = self.files.pop(path)
                    self._versions[new] = self._versions[path]
                return {"boolean": done}
            case "OPEN" | "APPEND":
                self._status(path, "")
            case _:
                assert operation == "CREATE", operation

    def data_node(self, operation, path, query, body):
        if operation == "OPEN":
            if self.failing_reads:
                self.failing_reads -= 1
                raise OSError("Could not obtain block")
            return self.files[path][int(query["offset"]) :][: int(query["length"])]
        self.put(path, (self.files[path] if operation == "APPEND" else b"") + body)
        return b""

    def _status(self, path, suffix):
        if path not in self.files and path not in self.folders:
            raise FileNotFoundError(f"File does not exist: {path}")
        status = {
            "accessTime": next(self._clock),
            "length": len(self.files.get(path, b"")),
            "pathSuffix": suffix,
            "type": "FILE" if path in self.files else "DIRECTORY",
        }
        return status | {"modificationTime": self.tells_versions and self._versions.get(path, 0)}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hdfs, url = self.server.hdfs, urlsplit(self.path)
        path = unquote(url.path).removeprefix("/webhdfs/v1").rstrip("/") or "/"
        query = dict(parse_qsl(url.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        operation, is_data = query["op"], self.server.server_port == hdfs.data_port
        status, answer, location = 200, b"", None
        with hdfs.lock:
            hdfs.requests.append(("data" if is_data else "name", operation, path))
            try:
                if is_data:
                    answer = hdfs.data_node(operation, path, query, body)
                    status = 201 if operation == "CREATE" else 200
                elif (found := hdfs.name_node(operation, path, query)) is None:
                    status, location = 307, f"http://{HOST}:{hdfs.data_port}{self.path}"
                else:
                    answer = json.dumps(found).encode()
            except OSError as error:
                missing = isinstance(error, FileNotFoundError)
                status, name = (404, "FileNotFoundException") if missing else (403, "IOException")
                remote = {"exception": name, "message": str(error)}
                answer = json.dumps({"RemoteException": remote}).encode()
        self.send_response(status)
        if location:
            self.send_header("Location", location)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_PUT = do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass


class _Node(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def serving():
    hdfs = Hdfs()
    with ExitStack() as stack:
        name, data = (stack.enter_context(_Node((HOST, 0), _Handler)) for _ in range(2))
        hdfs.url, hdfs.data_port = f"webhdfs://{HOST}:{name.server_port}", data.server_port
        for node in (name, data):
            node.hdfs = hdfs
            threading.Thread(target=node.serve_forever, args=[0.02], daemon=True).start()
            stack.callback(node.shutdown)
        yield hdfs
