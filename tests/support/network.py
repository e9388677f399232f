"""Daemons on a port of the loopback interface, and certificates for them."""

import contextlib
import re
import select
import socket
import socketserver
import subprocess
import threading
import urllib.request

TOKEN = "0123456789abcdef"


def port_of(daemon):
    """Where one that was told to listen on port 0 does."""
    return re.findall(r"listening on ((?:[\d.:\[\]]+|localhost):\d+)", daemon.log.read_text())[-1]


def has_ipv6():
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False


def scrape(daemon):
    url = re.findall(r"http://\S+/metrics", daemon.log.read_text())[-1]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        url, timeout=30
    ) as reply:
        return reply.read().decode()


def metrics(daemon):
    """By name, with the labels as they are printed."""
    lines = [line for line in scrape(daemon).splitlines() if not line.startswith("#")]
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}


def certify(folder, name, signer=None, subject=None, names="IP:127.0.0.1,DNS:localhost"):
    """Writes NAME.crt and NAME.key. Without a signer, it is an authority."""
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-days", "2", "-utf8", "-subj", f"/CN={subject or name}"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
    if signer:
        command += ["-CA", f"{signer}.crt", "-CAkey", f"{signer}.key"]
        command += ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


class Relay(socketserver.ThreadingTCPServer):
    """Passes connections on to a daemon, until they are cut."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self._target = tuple(target.split(":"))
        self._clients = []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, client, _address):
        self._clients.append(client)
        with contextlib.suppress(OSError), socket.create_connection(self._target) as daemon:
            other = {client: daemon, daemon: client}
            while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)

    def cut(self):
        while self._clients:
            with contextlib.suppress(OSError):
                self._clients.pop().shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
