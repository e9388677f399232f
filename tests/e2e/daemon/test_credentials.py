"""Credentials that change while the daemon runs, and the authorities that clients trust."""

import os
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import feedline
from harness import CLI, DAEMON, cli, wait_until
from network import TOKEN, certify, port_of
from pipelines import train

NEW_TOKEN = TOKEN[::-1]
SYSTEM_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for age in ("old", "new"):
        certify(folder, f"{age}-ca")
        certify(folder, age, f"{age}-ca")
    for command in (
        "req -x509 -newkey rsa:512 -nodes -subj /CN=weak -keyout weak.key -out weak.crt",
        "x509 -in new.crt -signkey new.key -days -1 -out expired.crt",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    return folder


class Volume:
    """A folder that is updated as the kubelet updates a Secret: by replacing one link."""

    def __init__(self, folder, keys):
        self.folder, self._keys = folder, keys
        config = "tls-cert: tls.crt\ntls-key: tls.key\nclient-ca: ca.crt\ntoken-file: tokens\n"
        self._files = {"config": config}
        self.update(self.files_of("old") | {"tokens": TOKEN})
        for name in self._files:
            (folder / name).symlink_to(f"..data/{name}")

    def files_of(self, age):
        names = {"tls.crt": f"{age}.crt", "tls.key": f"{age}.key", "ca.crt": f"{age}-ca.crt"}
        return {name: (self._keys / source).read_text() for name, source in names.items()}

    def update(self, changes):
        """A file whose text is None is left out."""
        self._files |= changes
        data = self.folder / "..data"
        previous = data.resolve()
        version = Path(tempfile.mkdtemp(dir=self.folder))
        for name, text in self._files.items():
            if text is not None:
                (version / name).write_text(text)
        (self.folder / "..next").symlink_to(version.name)
        (self.folder / "..next").replace(data)
        if previous != data:
            shutil.rmtree(previous)


@pytest.fixture
def volume(tmp_path, keys):
    return Volume(tmp_path, keys)


@pytest.fixture
def served(new_daemon, volume, dataset):
    flags = ("--listen", "127.0.0.1:0", "--data-root", dataset)
    return new_daemon(*flags, "--config", volume.folder / "config")


def is_admitted(daemon, **variables):
    env = os.environ | {f"FEEDLINE_{name}": str(value) for name, value in variables.items()}
    env["FEEDLINE_RECONNECT_TIMEOUT"] = "0"
    return cli("status", "--address", port_of(daemon), env=env).returncode == 0


def await_log(daemon, words):
    wait_until(lambda: words in daemon.log.read_text())


def test_renewed_credentials_apply_and_no_client_is_dropped(
    served, volume, keys, dataset, monkeypatch
):
    monkeypatch.setenv("FEEDLINE_CA_FILE", str(keys / "old-ca.crt"))
    monkeypatch.setenv("FEEDLINE_TOKEN", TOKEN)
    far, local = train(dataset, address=port_of(served), reconnect_timeout=0), train(dataset)
    far.build()
    monkeypatch.delenv("FEEDLINE_TOKEN")

    volume.update(volume.files_of("new") | {"tokens": NEW_TOKEN})
    trust = {"CA_FILE": keys / "new-ca.crt"}
    await_log(served, "reloaded the TLS files")
    wait_until(lambda: is_admitted(served, **trust, TOKEN=NEW_TOKEN))
    assert not is_admitted(served, **trust, TOKEN=TOKEN)
    assert not is_admitted(served, CA_FILE=keys / "old-ca.crt", TOKEN=NEW_TOKEN)
    for age in ("old", "new"):
        shown = {"CLIENT_CERT": keys / f"{age}.crt", "CLIENT_KEY": keys / f"{age}.key"}
        assert is_admitted(served, **trust, **shown) == (age == "new")

    # The next reload shows that the daemon has had its chance to retire the old server.
    volume.update({"tokens": "not a token"})
    await_log(served, "keeping the old tokens")
    assert is_admitted(served, **trust, TOKEN=NEW_TOKEN)
    for _ in range(9):
        assert far.run().indices.tolist() == local.run().indices.tolist()
    assert served.log.read_text().count(" opened by ") == 1


def certificate_of(daemon):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    with context.wrap_socket(socket.create_connection(port_of(daemon).split(":"))) as client:
        return ssl.DER_cert_to_PEM_cert(client.getpeercert(binary_form=True))


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [("tls.key", None, "No such file"), ("tls.crt", "expired.crt", "--tls-cert has expired")],
)
def test_broken_files_leave_the_old_in_use_until_they_are_mended(
    served, volume, keys, name, text, complaint
):
    old, new = volume.files_of("old"), volume.files_of("new")
    volume.update(new | {name: text and (keys / text).read_text(), "tokens": NEW_TOKEN})
    await_log(served, complaint)
    await_log(served, "reloaded the tokens")
    assert certificate_of(served) == old["tls.crt"]
    assert is_admitted(served, CA_FILE=keys / "old-ca.crt", TOKEN=NEW_TOKEN)
    volume.update(new)
    wait_until(lambda: certificate_of(served) == new["tls.crt"])
    assert served.log.read_text().count("[error] keeping the old TLS files") == 1


def test_files_that_are_half_written_or_unusable_are_found_out(volume, keys, dataset):
    """A reload makes the same checks as the start does."""
    old = volume.files_of("old")
    weak = {f"tls.{kind}": (keys / f"weak.{kind}").read_text() for kind in ("crt", "key")}
    for changes, complaint in [
        ({"tls.crt": old["tls.crt"] + old["ca.crt"][:200]}, "--tls-cert is damaged or cut short"),
        ({"tls.crt": old["tls.crt"] + old["ca.crt"][:9]}, "--tls-cert is damaged or cut short"),
        ({"ca.crt": (old["ca.crt"] * 2)[:-9]}, "--client-ca is damaged or cut short"),
        ({"tls.key": old["tls.key"][:99]}, "--tls-key holds no private key"),
        (weak, "OpenSSL refuses --tls-cert"),
        ({"tls.crt": f"# Ours.\n{old['tls.crt']}{old['ca.crt']}".strip()}, ""),
    ]:
        volume.update(old | changes)
        command = [DAEMON, "--check-config", "--listen", "127.0.0.1:0", "--data-root", dataset]
        command += ["--config", volume.folder / "config"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert complaint in result.stderr
        assert result.returncode == bool(complaint)


def by_name(daemon):
    """Clients use TLS for this name, as for any but "localhost", although it leads to loopback."""
    return port_of(daemon).replace("127.0.0.1", "LOCALHOST")


def test_ssl_cert_file_names_the_authorities(connect, served, keys, dataset, monkeypatch):
    monkeypatch.setenv("FEEDLINE_TOKEN", TOKEN)
    monkeypatch.setenv("FEEDLINE_RECONNECT_TIMEOUT", "0")
    monkeypatch.delenv("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", raising=False)
    target = SimpleNamespace(address=by_name(served))
    monkeypatch.setenv("SSL_CERT_FILE", str(keys / "new-ca.crt"))
    with pytest.raises(feedline.DaemonUnavailable):
        connect(train(dataset), target).run()
    monkeypatch.setenv("SSL_CERT_FILE", str(keys / "old-ca.crt"))
    assert connect(train(dataset), target).run() == connect(train(dataset)).run()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount over the system's bundle")
@pytest.mark.skipif(not SYSTEM_BUNDLE.exists(), reason="the system's bundle is elsewhere")
def test_both_clients_trust_the_systems_authorities(served, keys, dataset):
    env = os.environ | {"FEEDLINE_TOKEN": TOKEN, "PYTHONPATH": os.pathsep.join(sys.path)}
    env |= {"FEEDLINE_ADDRESS": by_name(served), "FEEDLINE_RECONNECT_TIMEOUT": "0"}
    for variable in ("SSL_CERT_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"):
        env.pop(variable, None)
    mount = 'mount --bind "$0" "$1" && shift && exec "$@"'
    namespace = ["unshare", "--mount", "sh", "-c", mount, keys / "old-ca.crt", SYSTEM_BUNDLE]
    source = f"import pipelines; pipelines.train({str(dataset)!r}).run()"
    for client in ([CLI, "status"], [sys.executable, "-c", source]):
        result = subprocess.run([*namespace, *client], env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
