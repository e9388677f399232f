"""The HTTP server behind --metrics."""

import contextlib
import http.client
import os
import re
import socket

import pytest

from harness import script
from network import has_ipv6


def port_of_metrics(daemon):
    return int(re.findall(r":(\d+)/metrics", daemon.log.read_text())[-1])


def fetch(host, port, path="/metrics", method="GET"):
    with contextlib.closing(http.client.HTTPConnection(host, port, timeout=30)) as connection:
        connection.request(method, path)
        reply = connection.getresponse()
        return reply.status, reply.read()


@pytest.mark.skipif(not has_ipv6(), reason="the loopback interface lacks IPv6")
def test_metrics_are_served_over_ipv6(new_daemon):
    port = port_of_metrics(new_daemon("--metrics", "[::1]:0"))
    assert b"\nfeedline_threads " in fetch("::1", port)[1]


@pytest.mark.skipif(not has_ipv6(), reason="the loopback interface lacks IPv6")
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a network namespace")
def test_the_ipv6_wildcard_serves_both_families(socket_folder):
    """The daemons run in a network namespace that has only a loopback interface."""
    source = """
        import ctypes, fcntl, pathlib, socket, struct
        CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1
        assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
        fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        pathlib.Path("/proc/sys/net/ipv6/bindv6only").write_text("1")
        from harness import Daemon

        def answers(host):
            with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as client:
                if client.connect_ex((host, 9464)) != 0:
                    return False
                client.sendall(b"GET /metrics HTTP/1.0\\r\\n\\r\\n")
                return b"feedline_threads" in client.makefile("rb").read()

        for wildcard in ("[::]", "0.0.0.0"):
            daemon = Daemon(sys.argv[1], "--metrics", f"{wildcard}:9464")
            try:
                print(wildcard, *filter(answers, ["::1", "127.0.0.1"]))
            finally:
                daemon.stop()
        """
    output = script(source, socket_folder).communicate()[0]
    assert output.splitlines() == ["[::] ::1 127.0.0.1", "0.0.0.0 127.0.0.1"]


def test_other_requests_get_their_status(new_daemon):
    port = port_of_metrics(new_daemon("--metrics", "127.0.0.1:0"))
    assert fetch("127.0.0.1", port, "/metrics?x=1")[0] == 200
    assert fetch("127.0.0.1", port, method="HEAD") == (200, b"")
    assert fetch("127.0.0.1", port, "/")[0] == 404
    assert fetch("127.0.0.1", port, method="DELETE")[0] == 405
    for parts, status in [
        ([b"GET /met", b"rics HTTP/1.0\r\n\r", b"\n"], b"200"),
        ([b"\xff\0\r\n\r\n"], b"400"),
        ([b"x" * ((16 << 10) + 1)], b"431"),
    ]:
        with socket.create_connection(("127.0.0.1", port), timeout=30) as client:
            for part in parts:
                client.sendall(part)
            assert client.recv(99).split()[1] == status


def test_silent_connections_give_way_to_a_scrape(new_daemon):
    address = ("127.0.0.1", port_of_metrics(new_daemon("--metrics", "127.0.0.1:0")))
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(address)) for _ in range(40)]
        assert fetch(*address)[0] == 200
        silent[0].settimeout(5)  # After 10 seconds, it would be closed anyway.
        assert silent[0].recv(1) == b""
