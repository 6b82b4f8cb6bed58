"""Real servers for the tests, all on the loopback address: Dask, and SeaweedFS for S3."""

import json
import os
import re
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer

import psutil
from harness import PYTHON, eventually

HOST = "127.0.0.1"
ACCESS_KEY, SECRET_KEY = "dummy-access-key", "dummy-secret-key"


def environment(endpoint=None):
    """This process's, without anything that could lead a client to another server."""
    foreign = ("MRUN_", "AWS_", "DASK_", "FSSPEC_")
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(foreign) and not name.lower().endswith("_proxy")
    }
    return kept | {
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": endpoint or f"http://{HOST}:{free_ports(1)[0]}",
        # No server here speaks TLS, and each client would spend 60 ms reading certificates.
        "SSL_CERT_FILE": os.devnull,
    }


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


class Server:
    """A process in a folder of its own."""

    def __init__(self, command, folder, env):
        folder.mkdir(exist_ok=True)
        self._log = folder / "log"
        with self._log.open("wb") as log:
            env = env | {"TMPDIR": str(folder)}
            self.process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)

    def until(self, condition):
        def met():
            assert self.process.poll() is None, self._log.read_text()
            return condition()

        return eventually(met, seconds=90)

    def logged(self, pattern):
        return self.until(lambda: re.search(pattern, self._log.read_text()))

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Dask:
    def __init__(self, folder, env):
        self._folder, self._env = folder, env
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self._started:
            server.kill()

    def start(self, workers):
        self.scheduler = self._start("scheduler", "--port", "0")
        self.address = self.scheduler.logged(r"Scheduler at:\s+(\S+)\n")[1]
        self.add_workers(workers)
        return self

    @property
    def workers(self):
        return [server for server in self._started[1:] if server.process.poll() is None]

    def add_workers(self, count, *options):
        options = (self.address, "--nthreads", "1", "--no-nanny", *options)
        added = [self._start("worker", *options) for _ in range(count)]
        for worker in added:
            worker.logged("Starting established connection")
        return added

    def job_processes(self):
        return [child for worker in self.workers for child in worker.children()]

    def _start(self, *arguments):
        # Even without a dashboard, Dask serves HTTP on every interface unless given an address.
        loopback = ["--host", HOST, "--dashboard-address", f"{HOST}:0", "--no-dashboard"]
        command = [PYTHON, "-m", "dask", *arguments, *loopback]
        folder = self._folder / str(len(self._started))
        self._started.append(Server([*command, "--protocol", "tcp"], folder, self._env))
        return self._started[-1]


@contextmanager
def seaweed(folder):
    """The port at which it speaks S3. In its first 15 s, a second write has to wait."""
    keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "tests", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("s3", "master", "volume", "filer")
    names = [f"-{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = free_ports(len(names))
    command = [
        *("weed", "server", "-s3", "-dir=.", "-s3.config=s3.json", "-s3.port.iceberg=0"),
        *(f"-ip={HOST}", f"-ip.bind={HOST}", f"-s3.ip.bind={HOST}", "-master.telemetry=false"),
        # Each test has a bucket of its own, and each bucket takes seven volumes.
        *("-volume.max=1000", "-master.volumeSizeLimitMB=64", "-volume.minFreeSpace=0"),
        *("-master.raftHashicorp", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"{name}={port}" for name, port in zip(names, ports)),
    ]
    server = Server(command, folder, environment())

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex((HOST, ports[0])) == 0

    try:
        server.until(listening)
        yield ports[0]
    finally:
        server.kill()
        for port in ports:  # It puts these in /tmp, whatever TMPDIR says.
            for path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                path.unlink()


class Relay(ThreadingTCPServer):
    """Stands before an HTTP server, notes each request, and hangs up on those that `fails`."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, port):
        super().__init__((HOST, 0), _Relayed)
        self.target = (HOST, port)
        self.url = f"http://{HOST}:{self.server_address[1]}"
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.requests = []  # Such as "GET /bucket/key".
        self.fails = lambda request: False
        self.answered = 0  # In bytes.


class _Relayed(BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target) as upstream:
            for end in (upstream, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._answer, args=[upstream], daemon=True).start()
            while data := self.request.recv(1 << 16):
                if line := re.match(rb"([A-Z]+ /\S*) HTTP/1.1\r\n", data):
                    self.server.requests.append(request := line[1].decode())
                    if self.server.fails(request):
                        break
                upstream.sendall(data)
            upstream.shutdown(socket.SHUT_RDWR)

    def _answer(self, upstream):
        with suppress(OSError):
            while data := upstream.recv(1 << 16):
                self.server.answered += len(data)
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)
