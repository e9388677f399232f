"""feedline run --profile and --trace."""

import collections
import json
import queue
import re

import pytest

from feedline._transport import _connection
from feedline.v1 import service_pb2
from harness import EMULATOR, FAULTY_STORAGE, REAL_GPU, ROOT, cli, wait_until
from pipelines import train

TRAIN = ROOT / "examples/resnet_train.yaml"


def run(dataset, *flags):
    return cli("run", TRAIN, "--set", f"root={dataset}", "--batch-size", 8, *flags)


def rows(output):
    found = re.findall(r"([\d.]+)% +[\d.]+ +(\d+)  .* \((.*)\)", output)
    return {kind: (float(share), int(samples)) for share, samples, kind in found}


class Recording:
    def __init__(self, address, pipe=None):
        process_id = 7 if pipe is None else pipe._built().link.options.process_id
        self.connection = _connection.Connection(address)
        self.requests = queue.SimpleQueue()
        self.requests.put(service_pb2.ProfileRequest(process_id=process_id))
        call = self.connection.channel.stream_stream(
            "/feedline.v1.Feedline/Profile",
            service_pb2.ProfileRequest.SerializeToString,
            service_pb2.ProfileResponse.FromString,
        )
        self.responses = call(iter(self.requests.get, None))
        self.refusal = next(self.responses).error.message.decode()

    def finish(self):
        self.requests.put(None)
        profiles = [profile for response in self.responses for profile in response.pipelines]
        self.connection.close()
        return profiles


def test_the_profile_has_every_operator(dataset, device, monkeypatch):
    if not REAL_GPU:
        monkeypatch.setenv("LD_LIBRARY_PATH", str(EMULATOR.parent))
    decoder = "mixed" if device == "gpu" else "cpu"
    result = run(dataset, "--profile", "--set", f"device={decoder}")
    found = rows(result.stdout)
    # On the GPU, the resize is fused into the operator after it.
    last = "crop_mirror_normalize" if device == "gpu" else "resize"
    assert found.keys() >= {"readers.file", "decoders.image_random_crop", last}, result
    assert sum(share for share, _ in found.values()) == pytest.approx(100, abs=0.5)
    assert min(samples for _, samples in found.values()) >= 22
    assert re.search(r"^limit: (CPU|GPU|storage|consumer)$", result.stdout, re.MULTILINE)


def test_slow_storage_is_named_as_the_limit(dataset, new_daemon):
    daemon = new_daemon(env=FAULTY_STORAGE | {"FEEDLINE_SLOW_MICROSECONDS": "500000"})
    assert "limit: storage" in run(dataset, "--profile", "--address", daemon.address).stdout


def test_the_trace_has_a_span_for_each_sample_at_each_operator(dataset, tmp_path):
    spec = tmp_path / "named.yaml"
    spec.write_text(TRAIN.read_text().replace("op: resize", "op: resize\n    name: 'é \"<x>\"'"))
    trace = tmp_path / "trace.json"
    cli("run", spec, "--set", f"root={dataset}", "--trace", trace, check=True)
    spans = [event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X"]
    resizes = [span for span in spans if span["cat"] == "resize"]
    assert {span["name"] for span in resizes} == {'é "<x>"'}
    assert {span["args"]["position"] for span in resizes} == set(range(22))
    ends = collections.defaultdict(float)
    for span in sorted(spans, key=lambda span: span["ts"]):
        assert span["ts"] >= ends[span["tid"]] - 0.001
        ends[span["tid"]] = span["ts"] + span["dur"]


def test_a_trace_that_cannot_be_written_fails_before_the_run(dataset, tmp_path):
    result = run(dataset, "--trace", tmp_path / "absent/trace.json")
    assert result.returncode == 1
    assert "absent/trace.json: No such file" in result.stderr
    assert "epoch 0" not in result.stdout


def test_a_consumer_that_asks_for_nothing_is_the_limit(dataset, new_daemon):
    daemon = new_daemon()
    early = Recording(daemon.address)
    assert "no pipeline" in early.refusal
    early.finish()
    pipe = train(dataset, address=daemon.address)
    pipe.build()
    first, second = Recording(daemon.address, pipe), Recording(daemon.address, pipe)
    assert (first.refusal, second.refusal) == ("", "another client is profiling this pipeline")
    assert [profile.limit for profile in first.finish() + second.finish()] == ["consumer"]


def test_a_recording_outlives_its_pipeline(dataset, new_daemon):
    daemon = new_daemon()
    pipe = train(dataset, address=daemon.address)
    pipe.build()
    recording = Recording(daemon.address, pipe)
    pipe.run()
    del pipe
    wait_until(lambda: not daemon.status()["pipelines"])
    (profile,) = recording.finish()
    assert min(operator.samples for operator in profile.operators) >= 4
