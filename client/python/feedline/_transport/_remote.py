"""Daemons on a network: their addresses and credentials. It mirrors common/host_port.h."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import re
import socket
from pathlib import Path
from typing import Any, NamedTuple

import grpc

from feedline.errors import DaemonUnavailable, Error

_FORM = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):(\d{1,5})", re.ASCII)
# Each family of distributions keeps its bundle of authorities in one of these places. Python's own
# `ssl` module is no guide, since a Python from conda or a wheel's builder has other paths built in.
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Ubuntu, Arch and Alpine.
    "/etc/pki/tls/certs/ca-bundle.crt",  # RHEL and Amazon Linux.
    "/etc/ssl/ca-bundle.pem",  # SUSE.
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  # Fedora.
)


class HostPort(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def number(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        try:
            return ipaddress.ip_address(self.host)
        except ValueError:
            return None

    def is_loopback(self) -> bool:
        return number.is_loopback if (number := self.number()) else self.host == "localhost"


class Target(NamedTuple):
    """One of the addresses that a name has."""

    endpoint: HostPort
    named: HostPort


def parse(address: str) -> list[HostPort]:
    """Empty unless it is HOST:PORT, or several of those with commas between them."""
    matches = [_FORM.fullmatch(part.strip()) for part in address.split(",")]
    hosts = [HostPort(m[1] or m[2], int(m[3])) for m in matches if m and int(m[3]) < 65536]
    return hosts if len(hosts) == len(matches) and not address.startswith("unix:") else []


def may_be_several(hosts: list[HostPort]) -> bool:
    return len(hosts) > 1 or any(not h.number() and not h.is_loopback() for h in hosts)


def resolve(hosts: list[HostPort]) -> list[Target]:
    """Those of every name that has any, in an order that all clients agree on."""
    targets, problem = set(), ""
    for named in hosts:
        try:
            for *_, place in socket.getaddrinfo(*named, type=socket.SOCK_STREAM):
                targets.add(Target(HostPort(str(place[0]), named.port), named))
        except (OSError, UnicodeError) as error:
            problem = f"no daemon at {named}: {error}"
    if not targets:
        raise DaemonUnavailable(problem)
    return sorted(targets)


def _file_from(variable: str) -> bytes | None:
    path = os.environ.get(variable)
    try:
        return Path(path).read_bytes() if path else None
    except OSError as error:
        raise Error(f"{variable}: {error}") from None


def _system_authorities() -> bytes | None:
    """Returns the system's authorities, which grpcio would ignore in favour of its own list.

    Returns None, which leaves the choice to gRPC, if its variable is set or there is no bundle.
    """
    if os.environ.get("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"):
        return None
    for path in (os.environ.get("SSL_CERT_FILE"), *_SYSTEM_BUNDLES):
        with contextlib.suppress(OSError):
            if path and (bundle := Path(path).read_bytes()):
                return bundle
    return None


def metadata() -> list[tuple[str, str]]:
    token = os.environ.get("FEEDLINE_TOKEN", "").strip()
    if not re.fullmatch("[!-~]*", token):
        raise Error("FEEDLINE_TOKEN must be the token alone, in printable ASCII")
    return [("authorization", f"Bearer {token}")] if token else []


def open_channel(target: Target, options: list[tuple[str, Any]]) -> grpc.Channel:
    options = [
        *options,
        ("grpc.enable_http_proxy", 0),
        # A machine that has gone closes no socket.
        ("grpc.keepalive_time_ms", 10_000),
        ("grpc.keepalive_timeout_ms", 10_000),
        ("grpc.http2.ping_timeout_ms", 10_000),
        ("grpc.http2.max_pings_without_data", 0),
    ]
    endpoint = f"ipv{6 if ':' in target.endpoint.host else 4}:{target.endpoint}"
    authority = _file_from("FEEDLINE_CA_FILE")
    if authority is None and target.named.is_loopback():
        return grpc.insecure_channel(endpoint, options)
    key, certificate = _file_from("FEEDLINE_CLIENT_KEY"), _file_from("FEEDLINE_CLIENT_CERT")
    if (key is None) != (certificate is None):
        raise Error("FEEDLINE_CLIENT_CERT and FEEDLINE_CLIENT_KEY need each other")
    options.append(("grpc.ssl_target_name_override", target.named.host))
    if authority is None:
        authority = _system_authorities()
    credentials = grpc.ssl_channel_credentials(authority, key, certificate)
    return grpc.secure_channel(endpoint, credentials, options)
