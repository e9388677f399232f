import gc
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import feedline
from feedline import Pipeline, fn, pipeline_def, types
from harness import DAEMON, ROOT, build, freeze, is_shared, sample, script, wait_until
from pipelines import decode, train


def test_arrays_are_read_only_views_of_shared_memory(dataset):
    images, labels = train(dataset).run()
    array = images.as_array()
    assert (array.shape, images.dtype, images.layout()) == ((4, 3, 48, 48), types.FLOAT, "CHW")
    assert is_shared(array)
    assert np.shares_memory(images.at(-1), np.asarray(images)[3])
    assert not labels.as_array().flags.writeable
    with pytest.raises(ValueError, match="WRITEABLE"):
        array.setflags(write=True)
    with pytest.raises(IndexError):
        images.at(4)


def test_a_plain_loop_never_copies_even_if_it_keeps_the_labels(dataset):
    pipe = train(dataset, last_batch="drop")
    kept = []
    for _ in range(4):
        for images, labels in pipe:
            kept.append(labels)
            assert is_shared(images.as_array())


def test_a_slice_alone_keeps_its_batch_valid(dataset):
    pipe = train(dataset)
    corner = pipe.run()[0].as_array()[1:, 0, :5]
    expected = corner.copy()
    for _ in range(12):
        pipe.run()
    del pipe
    gc.collect()
    np.testing.assert_array_equal(corner, expected)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.3.0", reason="needs numpy's DLPack 1")
def test_dlpack_gives_a_private_copy_unless_asked_not_to(dataset):
    images, _ = train(dataset).run()
    private = np.from_dlpack(images)
    np.testing.assert_array_equal(private, images)
    private += 1
    assert not np.any(private == images.as_array())
    assert is_shared(np.from_dlpack(images, copy=False))


def test_ragged_samples_do_not_pass_for_an_array(files):
    (images,) = decode(files).run()
    assert not images.is_dense_tensor()
    assert images.shape()[:2] == [(70, 210, 3), (77, 205, 3)]
    with pytest.raises(feedline.Error, match="differ in shape"):
        images.as_array()


def test_an_iterator_goes_on_after_a_bad_batch(damaged_dataset):
    batches = iter(decode(sorted(damaged_dataset.glob("*/*"))))
    next(batches)
    with pytest.raises(feedline.BatchError):
        next(batches)
    assert len(list(batches)) == 4


def test_pipeline_def_routes_settings_and_arguments():
    @pipeline_def(batch_size=2, num_threads=4, device_id=0, exec_async=False)
    def define(value, batch_size=None):
        return value, batch_size

    pipe = define(7, batch_size=3, seed=5)
    assert (pipe.max_batch_size, pipe.seed, pipe.device_id) == (3, 5, 0)
    assert [output.as_array().tolist() for output in pipe.run()] == [[7] * 3, [3] * 3]


def test_serializing_needs_no_daemon_and_keeps_no_trace_of_the_process(dataset):
    data = train(dataset, address="unix:/nowhere").serialize()
    assert data == train(dataset).serialize()
    assert data.startswith(b"\n\x08feedline")
    assert b".py" not in data
    restored = Pipeline.deserialize(data, batch_size=2, last_batch="drop")
    np.testing.assert_array_equal(restored.run()[0], train(dataset).run()[0].as_array()[:2])
    assert (len(restored), restored.epoch_size("Reader")) == (11, 22)
    assert json.loads(json.dumps(restored.state_dict()))["position"] == 2


def test_dot_shows_operators_and_argument_inputs(dataset, tmp_path):
    train(dataset).save_graph_to_dot_file(tmp_path / "graph.dot")
    dot = (tmp_path / "graph.dot").read_text()
    assert r'label="Reader\nreaders.file"' in dot
    assert 'style=dashed label="mirror"' in dot
    assert 'label="resize"' in dot
    assert dot.count("->") == 6


def test_the_verifiers_errors_point_at_the_users_line():
    pipe = build(lambda: fn.random.uniform(rnage=[0, 1], name="u"))
    line = sys._getframe().f_lineno - 1
    with pytest.raises(feedline.Error, match=rf'mean "range".*{__file__}:{line}') as caught:
        pipe.build()
    assert (caught.value.operator, caught.value.argument) == ("u", "rnage")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: fn.flip("image.jpg"), "an input of flip"),
        (lambda: fn.decoders.image(fn.readers.file(files="a")), "one operator's output"),
        (lambda: fn.flip(1, device="cuda"), "'cpu', 'mixed' or 'gpu'"),
        (lambda: fn.random.normal(shape={1: 2}), 'argument "shape".*got dict'),
        (lambda: fn.random.normal(seed=2**70), 'argument "seed"'),
        (lambda: 1 if fn.random.coin_flip() else 0, "no value while"),
        (lambda: Pipeline(batch_size=2.5), "batch_size must be an integer"),
        (lambda: Pipeline(last_batch="pad"), "last_batch must be one of"),
        (lambda: Pipeline(bach_size=1), "bach_size"),
        (lambda: Pipeline.deserialize(b"\xff\xff"), "not a serialized"),
        (lambda: build(fn.random.normal, None).build(), '"batch_size": must be from 1'),
        (lambda: Pipeline(1).build(), "has no outputs"),
        (lambda: sample(lambda: 1, address="/run/feedline.sock"), "an address is unix:PATH"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(feedline.Error, match=message):
        mistake()


def test_enumerations_match_the_schemas():
    schemas = json.loads(subprocess.check_output([DAEMON, "--print-schemas"]))["operators"]
    arguments = sorted(
        (a for op in schemas for a in op["arguments"]), key=lambda a: len(a["choices"])
    )
    declared = {a["type"]: a["choices"] for a in arguments}
    assert declared["DALIImageType"] == [member.name for member in types.DALIImageType]
    assert declared["DALIInterpType"] == [member.name for member in types.DALIInterpType]
    assert declared["DALIDataType"] == [types.to_numpy_type(t).name for t in types.DALIDataType]


def test_the_operator_reference_is_current(tmp_path):
    generator = ROOT / "client/python/generate.py"
    subprocess.check_call([sys.executable, generator, DAEMON, "--reference", tmp_path / "new.md"])
    assert (tmp_path / "new.md").read_text() == (ROOT / "docs/operators.md").read_text()


def test_dropping_a_pipeline_closes_its_stream_and_descriptors(dataset, new_daemon):
    daemon = new_daemon()

    def use():
        train(dataset, address=daemon.address).run()
        wait_until(lambda: not daemon.status()["streams"])
        return [len(os.listdir(f"/proc/{pid}/fd")) for pid in ("self", daemon.process.pid)]

    counts = [use() for _ in range(12)]
    assert np.all(np.subtract(counts[-1], counts[1]) < 5)


def test_a_forked_child_gets_an_error_and_leaves_its_parent_alone(dataset):
    process = script(
        """
        pipe = train(sys.argv[1])
        held = pipe.run()[0].as_array()
        if os.fork() == 0:
            try:
                pipe.run()
            except RuntimeError as error:
                print(held.shape, error, flush=True)
            del pipe
            sys.exit(0)
        print(os.wait()[1], len(list(pipe)))
        """,
        dataset,
    )
    child, parent = process.communicate(timeout=60)[0].splitlines()
    assert child.startswith("(4, 3, 48, 48)")
    assert "spawn" in child
    assert (parent, process.returncode) == ("0 5", 0)


def test_a_killed_client_is_noticed_though_its_forked_child_lives(dataset, new_daemon):
    daemon = new_daemon()
    source = """
        pipe = train(sys.argv[1], address=sys.argv[2])
        batch = pipe.run()
        if os.fork() == 0:
            print("forked", flush=True)
        sys.stdin.read()
        os._exit(0)
        """
    with script(source, dataset, daemon.address, stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        assert len(daemon.status()["streams"]) == 1
        process.kill()
        wait_until(lambda: not daemon.status()["streams"])


def test_ctrl_c_interrupts_a_wait_and_loses_no_batch(dataset, new_daemon):
    daemon = new_daemon()
    pipe = train(dataset, address=daemon.address)
    pipe.build()
    freeze(daemon.process)
    interrupter = subprocess.Popen(["sh", "-c", f"sleep 0.3; kill -INT {os.getpid()}"])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            pipe.run()
    finally:
        interrupter.wait()
        signal.signal(signal.SIGINT, previous)
        daemon.process.send_signal(signal.SIGCONT)
    np.testing.assert_array_equal(pipe.run()[0], train(dataset).run()[0])


@pytest.mark.parametrize("prefetch", [2, 8, 16])
def test_the_queue_refills_after_many_batches_were_held(dataset, new_daemon, prefetch):
    daemon = new_daemon()
    pipe = train(dataset, size=96, prefetch_queue_depth=prefetch, address=daemon.address)
    for taken in range(prefetch + 3, 4 * (prefetch + 3), prefetch + 3):
        held = [pipe.run() for _ in range(prefetch + 2)]
        del held
        pipe.run()
        wait_until(lambda: daemon.streams("batches")[0] > taken + prefetch // 2)  # noqa: B023


def test_exit_does_not_wait_for_a_lock_that_a_stopped_grpc_thread_holds(dataset):
    source = """
        import threading
        pipe = train(sys.argv[1])
        pipe.run()
        call = pipe._built().link.stream._call
        pipe.close()
        holder = threading.Thread(target=call._responses._state.condition.acquire)
        holder.start()
        holder.join()
    """
    with script(source, dataset) as process:
        try:
            assert process.wait(20) == 0
        finally:
            process.kill()
