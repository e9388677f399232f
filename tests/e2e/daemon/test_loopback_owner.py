"""A port without credentials serves the daemon's owner, and no other user of the machine."""

import os
import subprocess

import pytest

from harness import DAEMON, cli, script
from network import certify, has_ipv6, port_of

STRANGER = 61001
pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be several users")
ipv6 = pytest.mark.skipif(not has_ipv6(), reason="the loopback interface lacks IPv6")


def status_as(user, address, **options):
    who = {"user": user, "group": user, "extra_groups": [], "cwd": "/"}
    return cli("status", "--address", address, **who, **options)


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "127.0.0.2", "localhost", pytest.param("[::1]", marks=ipv6)]
)
def test_only_the_owner_is_admitted(new_daemon, dataset, host):
    flags = ("--listen", f"{host}:0", "--data-root", dataset, "--allow-user", STRANGER)
    address = port_of(new_daemon(*flags))
    assert status_as(0, address).returncode == 0
    refusal = status_as(STRANGER, address).stderr
    assert "without --token-file or --client-ca" in refusal
    assert f"only its owner, user 0, and the caller is user {STRANGER}" in refusal


def test_root_is_no_owner_of_another_users_daemon(socket_folder):
    (socket_folder / "data").mkdir()
    socket_folder.chmod(0o755)
    command = [DAEMON, "--listen", "127.0.0.1:0", "--data-root", socket_folder / "data"]
    who = {"user": STRANGER, "group": STRANGER, "extra_groups": [], "cwd": "/"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **who) as daemon:
        try:
            line = next(line for line in daemon.stderr if "listening on" in line)
            address = line.split()[-1]
            assert status_as(STRANGER, address).returncode == 0
            assert "the caller is user 0" in status_as(0, address).stderr
        finally:
            daemon.terminate()


def test_tls_alone_admits_nobody_else(new_daemon, dataset, socket_folder):
    certify(socket_folder, "ca")
    certify(socket_folder, "own", "ca")
    socket_folder.chmod(0o755)
    tls = ("--tls-cert", socket_folder / "own.crt", "--tls-key", socket_folder / "own.key")
    address = port_of(new_daemon("--listen", "127.0.0.1:0", "--data-root", dataset, *tls))
    env = os.environ | {"FEEDLINE_CA_FILE": str(socket_folder / "ca.crt")}
    assert status_as(0, address, env=env).returncode == 0
    assert "only its owner" in status_as(STRANGER, address, env=env).stderr


def test_a_stranger_gets_no_file_and_no_call(new_daemon, dataset):
    address = port_of(new_daemon("--listen", "127.0.0.1:0", "--data-root", dataset))
    source = f"""
        import encodings.idna, grpc, feedline  # The stranger may have no access to this Python.
        from feedline.v1 import service_pb2
        os.setgroups([]); os.setgid({STRANGER}); os.setuid({STRANGER})
        try:
            train(sys.argv[1], address=sys.argv[2]).run()
        except feedline.Error as error:
            print(error)
        channel = grpc.insecure_channel(sys.argv[2])
        for method in service_pb2.DESCRIPTOR.services_by_name["Feedline"].methods:
            try:
                list(channel.stream_stream(f"/feedline.v1.Feedline/{{method.name}}")(iter([b""])))
                print("served")
            except grpc.RpcError as error:
                print(error.code().name)
        """
    refusal, *calls = script(source, dataset, address).communicate()[0].splitlines()
    assert "only its owner" in refusal
    assert set(calls) == {"UNAUTHENTICATED"}
