"""The client's side of one Profile call."""

from __future__ import annotations

from feedline._transport import _connection, _waiting
from feedline._transport._stream import StreamOptions
from feedline.errors import Error
from feedline.v1 import service_pb2


class _ProfileCall(_connection.Call):
    def begin(self, request: service_pb2.ProfileRequest) -> None:
        self._requests.put(request.SerializeToString())
        self._answer()

    def end(self) -> service_pb2.ProfileResponse:
        self._requests.put(b"")
        return self._answer()

    def _answer(self) -> service_pb2.ProfileResponse:
        response = service_pb2.ProfileResponse.FromString(self._read())
        if response.HasField("error"):
            raise _connection.to_exception(response.error, Error)
        return response


class Recording:
    """Has the daemon record the stream that is open with these options, until `finish`."""

    def __init__(self, options: StreamOptions, *, keeps_spans: bool) -> None:
        connection = _connection.Connection(options.address, patience=options.patience)
        self.close = connection.close
        request = service_pb2.ProfileRequest(process_id=options.process_id, trace=keeps_spans)

        def begin() -> _ProfileCall:
            call = _ProfileCall(connection, "Profile")
            call.begin(request)
            return call

        try:
            self._call = _waiting.shielded(begin, connection.watch())
        except BaseException:
            self.close()
            raise

    def finish(self) -> service_pb2.PipelineProfile:
        return _waiting.shielded(self._call.end, self._call.connection.watch()).pipelines[-1]
