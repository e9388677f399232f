"""Reaching a daemon. The names and limits here mirror common/protocol.h."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import os
import queue
import select
import shutil
import socket
import struct
import subprocess
import sysconfig
import time
import urllib.parse
import weakref
from typing import Any, ClassVar, TypeVar, cast

import grpc
from google.protobuf.message import Message

from feedline._transport import _remote
from feedline.errors import DaemonUnavailable, Error
from feedline.v1 import service_pb2

PROTOCOL_VERSION = 1
# The user's thread waits no longer at a time: a Ctrl-C just before a wait would not wake it.
WAKE_SECONDS = 0.1
_TOKEN_BYTES = 16
_MAX_OUTPUTS = 64
_LONGEST_PATH = 104
_GREETING_SECONDS = 30
_REMOTE_GREETING_SECONDS = 10
_RECONNECT_SECONDS = 60
_SERVICE = "/feedline.v1.Feedline/"
_EXHAUSTED, _UNAVAILABLE, _UNAUTHENTICATED = 8, 14, 16  # Of gRPC's status codes.
_CHUNK_TAG = service_pb2.StreamResponse(chunk=b"x").SerializeToString()[0]

_Response = TypeVar("_Response", bound=Message)
_Error = TypeVar("_Error", bound=Error)


class DaemonLost(DaemonUnavailable):
    """It was there, so another may take its place."""

    was_drained = False  # It stopped in good order.


class NotNow(Error):
    """This daemon cannot serve the client for now, but another replica may."""


def to_exception(error: service_pb2.Error, kind: type[_Error]) -> _Error:
    message = error.message.decode(errors="backslashreplace")
    return kind(message, error.operator_name, error.argument)


def given_address(address: str | None) -> str:
    """Empty for the user's own daemon."""
    return address or os.environ.get("FEEDLINE_ADDRESS", "")


def pid_namespace() -> int:
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return 1


def reconnect_timeout(given: object) -> float:
    if given is None:
        given = os.environ.get("FEEDLINE_RECONNECT_TIMEOUT") or _RECONNECT_SECONDS
    with contextlib.suppress(TypeError, ValueError):
        if (seconds := float(cast("Any", given))) >= 0:
            return seconds
    raise Error(
        f"reconnect_timeout and FEEDLINE_RECONNECT_TIMEOUT are 0 or more seconds, got {given!r}"
    )


def _own_address() -> str:
    shared = os.environ.get("XDG_RUNTIME_DIR")
    folder = os.environ.get("FEEDLINE_RUNTIME_DIR") or (
        f"{shared}/feedline" if shared else f"/tmp/feedline-{os.geteuid()}"
    )
    return f"unix:{folder}/feedline.sock"


def _socket_path(address: str) -> str:
    path = address.removeprefix("unix://" if address.startswith("unix:///") else "unix:")
    if path == address or not 0 < len(os.fsencode(path)) <= _LONGEST_PATH:
        raise Error(
            f"an address is unix:PATH, with a path of at most {_LONGEST_PATH} bytes, "
            f"or HOST:PORT; got {address!r}"
        )
    return path


def _start_own_daemon() -> None:
    program = (
        os.environ.get("FEEDLINE_DAEMON")
        or shutil.which("feedlined", path=sysconfig.get_path("scripts"))
        or "feedlined"
    )
    try:
        command = [program, "--background", "--idle-exit", "60"]
        result = subprocess.run(command, capture_output=True, check=False)
    except OSError as error:
        raise DaemonUnavailable(
            f"cannot start a daemon: {error}; set FEEDLINE_DAEMON or FEEDLINE_ADDRESS"
        ) from None
    if result.returncode != 0:
        reason = result.stderr.decode(errors="backslashreplace").strip()
        raise DaemonUnavailable(f"cannot start a daemon: {reason}")


def call(
    address: str | None, method: str, request: Message, response: type[_Response]
) -> _Response:
    """One call on a connection of its own."""
    connection = Connection(address)
    try:
        reply = connection.call(method, request, response)
    finally:
        connection.close()
    if "error" in reply.DESCRIPTOR.fields_by_name and reply.HasField("error"):
        raise to_exception(cast("Any", reply).error, Error)
    return reply


class Connection:
    """The gRPC channel and, to a local daemon, the side socket, which keeps that from being idle.

    Whatever is put on `resources` is closed before them: by `close`, by garbage collection or at
    exit, but never in a forked child.
    """

    _all: ClassVar[weakref.WeakSet[Connection]] = weakref.WeakSet()
    _grpc_started_in: ClassVar[int | None] = None

    def __init__(self, address: str | None, replica: _remote.Target | None = None) -> None:
        """Of several addresses, it takes `replica`, or else the first that answers."""
        self.check_not_forked()
        # gRPC reads this when its first channel is made. Its fork handlers cannot stop the threads
        # of an open stream, and then they log each fork and at times crash the child.
        os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
        given = given_address(address)
        self.address = given or _own_address()
        hosts = _remote.parse(self.address)
        self.is_remote = bool(hosts)
        self.token = b""
        self.metadata = _remote.metadata() if hosts else []
        self.resources = contextlib.ExitStack()
        self.close = weakref.finalize(self, self.resources.close)
        options: list[tuple[str, Any]] = [
            ("grpc.max_receive_message_length", -1),
            # Or a new channel would inherit the back-off of one whose daemon died.
            ("grpc.use_local_subchannel_pool", 1),
        ]
        if not hosts:
            path = _socket_path(self.address)
            self._side, self.token = self._greet(path) if given else self._greet_own(path)
            self.resources.enter_context(self._side)
        Connection._all.add(self)
        Connection._grpc_started_in = os.getpid()
        if hosts:
            self._reach([replica] if replica else _remote.resolve(hosts), options)
            return
        options.append(("grpc.default_authority", "localhost"))
        target = "unix:" + urllib.parse.quote(os.fsencode(path))
        self.channel: Any = self.resources.enter_context(grpc.insecure_channel(target, options))

    def _reach(self, targets: list[_remote.Target], options: list[tuple[str, Any]]) -> None:
        problems = []
        for target in targets:
            self.address = str(target.endpoint)
            self.channel = self.resources.enter_context(_remote.open_channel(target, options))
            greet = self.channel.unary_unary(_SERVICE + "GetStatus")
            try:
                greet(b"", metadata=self.metadata, timeout=_REMOTE_GREETING_SECONDS)
                return
            except grpc.RpcError as error:
                self.resources.close()
                if not isinstance(refusal := self.failure(error), DaemonLost):
                    raise refusal from None
                problems.append(f"no daemon at {target.named}: {error.details()}")
        suspects = "FEEDLINE_CA_FILE"
        if os.environ.get("FEEDLINE_CLIENT_CERT"):
            suspects += ", FEEDLINE_CLIENT_CERT and FEEDLINE_CLIENT_KEY"
        raise DaemonUnavailable(f"{problems[0]}; if it runs, check {suspects}")

    @classmethod
    def check_not_forked(cls) -> None:
        if cls._grpc_started_in not in (None, os.getpid()):
            raise Error(
                "Feedline cannot be used in a process forked after a pipeline was built, because "
                "gRPC would hang; start processes with the 'spawn' method"
            )

    @classmethod
    def _abandon_all(cls) -> None:
        """In a forked child: the daemon must see the parent's death, and nothing else of us."""
        for connection in cls._all:
            if not connection.is_remote:
                connection._side.close()
            connection.close.detach()
            # Never collected, since gRPC's destructors would cancel the parent's calls.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))

    def _greet(self, path: str) -> tuple[socket.socket, bytes]:
        with contextlib.ExitStack() as on_failure:
            side = on_failure.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            side.settimeout(_GREETING_SECONDS)
            try:
                side.connect(path + ".fd")
                token = side.recv(_TOKEN_BYTES)
                reason = "" if token else side.recv(1024).decode(errors="replace")
            except PermissionError:
                token, reason = (
                    b"",
                    "permission denied; it serves only its owner, or its folder does",
                )
            except OSError as error:
                token, reason = b"", error.strerror or "it does not answer"
            if not token:
                reason = reason or "it is stopping, or serves another user"
                raise DaemonUnavailable(f"no daemon at {self.address}: {reason}")
            on_failure.pop_all()
        return side, token

    def _greet_own(self, path: str) -> tuple[socket.socket, bytes]:
        # More than once, because the daemon that we find may be leaving for want of clients.
        for attempt in range(6):
            try:
                side, token = self._greet(path)
                break
            except DaemonUnavailable:
                time.sleep(0.1 * attempt)
                _start_own_daemon()
        else:
            side, token = self._greet(path)
        _, user, _ = struct.unpack(
            "iII", side.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        )
        if user != os.geteuid():
            side.close()
            raise DaemonUnavailable(
                f"the daemon at {self.address} is another user's; "
                "set FEEDLINE_RUNTIME_DIR to a folder of your own"
            )
        return side, token

    def call(self, method: str, request: Message, response: type[_Response]) -> _Response:
        invoke = self.channel.unary_unary(_SERVICE + method)
        try:
            reply: bytes = invoke(request.SerializeToString(), metadata=self.metadata)
        except grpc.RpcError as error:
            raise self.failure(error) from None
        return response.FromString(reply)

    def receive_descriptors(self) -> list[int]:
        """The next message of the side socket. The caller closes them."""
        try:
            data, fds, flags, _ = socket.recv_fds(self._side, 1, _MAX_OUTPUTS)
        except ConnectionError:
            raise self.failure() from None
        if not data:
            raise self.failure()
        if flags & socket.MSG_CTRUNC:
            for fd in fds:
                os.close(fd)
            raise Error("cannot receive shared memory: this process has too many open files")
        return fds

    def send_descriptor(self, fd: int) -> None:
        with contextlib.suppress(ConnectionError):  # The stream will say why the daemon has gone.
            socket.send_fds(self._side, [b"\0"], [fd])

    def check_alive(self, seconds: float = 0) -> None:
        hangup = select.poll()
        hangup.register(self._side, select.POLLRDHUP)
        if hangup.poll(seconds * 1000):
            raise self.failure()

    def failure(self, error: grpc.RpcError | None = None) -> Error:
        """What the end of a call means."""
        refusals = (
            grpc.StatusCode.RESOURCE_EXHAUSTED,
            grpc.StatusCode.UNAUTHENTICATED,
            grpc.StatusCode.UNIMPLEMENTED,
        )
        if error is not None and error.code() in refusals:
            return Error(f"the daemon at {self.address} refused the request: {error.details()}")
        return self.lost("it stopped or was killed")

    def lost(self, reason: str) -> DaemonLost:
        return DaemonLost(f"lost the daemon at {self.address}: {reason}")


class Call:
    """One Stream call, which ends with its connection. Any thread may send, and one may receive."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        connection.resources.callback(self._requests.put, b"")
        method = connection.channel.stream_stream(_SERVICE + "Stream")
        self._responses = method(iter(self._requests.get, b""), metadata=connection.metadata)
        self.cancel = connection.resources.callback(self._responses.cancel)
        _calls.add(self._responses)

    def send(self, request: service_pb2.StreamRequest) -> None:
        self._requests.put(request.SerializeToString())

    def _read(self) -> bytes:
        try:
            return cast("bytes", next(self._responses))
        except grpc.RpcError as error:
            raise self.connection.failure(error) from None
        except StopIteration:
            raise self.connection.failure() from None

    def receive_into(self, room: memoryview) -> None:
        """Fills it from `chunk` messages. Parsing those would copy them twice more."""
        while room:
            message = self._read()
            start = next(at for at in range(1, len(message)) if message[at] < 0x80) + 1
            size = len(message) - start
            if message[0] != _CHUNK_TAG or size > len(room):
                raise self.connection.lost("it broke off a batch")
            room[:size] = memoryview(message)[start:]
            room = room[size:]

    def receive(self) -> service_pb2.StreamResponse:
        response = service_pb2.StreamResponse.FromString(self._read())
        if not response.HasField("error"):
            return response
        refusal = to_exception(
            response.error, NotNow if response.error.code == _EXHAUSTED else Error
        )
        # A token is unknown if the daemon that gave it has just been replaced.
        if response.error.code in (_UNAVAILABLE, _UNAUTHENTICATED):
            loss = self.connection.lost(str(refusal))
            loss.was_drained = response.error.is_drained
            raise loss
        raise refusal


@atexit.register
def _keep_calls_forever() -> None:
    """A call's finalizer takes a lock, which one of gRPC's threads may hold as Python stops it."""
    for call in list(_calls):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(call))


_calls: weakref.WeakSet[object] = weakref.WeakSet()
os.register_at_fork(after_in_child=Connection._abandon_all)
