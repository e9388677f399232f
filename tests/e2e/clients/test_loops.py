"""Iterators, several loops at once, and copies of a pipeline."""

import copy
import itertools
import pickle

import numpy as np
import pytest

import feedline
from feedline import Pipeline, fn
from harness import build


def numbered(files, batch_size=4, samples=22, **settings):
    shard = {key: settings.pop(key) for key in ("shard_id", "num_shards") if key in settings}

    def define():
        labels = fn.readers.file(files=[files[0]] * samples, random_shuffle=True, **shard)[1]
        return labels, fn.random.normal()

    return build(define, batch_size, **{"seed": 5} | settings)


def seen(batches):
    return [(b.epoch, b.indices.tolist(), b[1].as_array().tolist()) for b in batches]


def values(batches):
    return [batch[0].as_array().tolist() for batch in batches]


@pytest.fixture
def epochs(files):
    pipe = numbered(files)
    return [seen(pipe) for _ in range(4)]


def test_an_iterator_takes_its_epoch_at_the_first_next(files, epochs):
    pipe = numbered(files)
    loop = iter(pipe)
    pipe.set_epoch(2)
    assert seen(loop) == epochs[2]
    pipe.run()
    state = pipe.state_dict()
    resumed = numbered(files)
    loop = iter(resumed)
    resumed.load_state_dict(state)
    resumed.set_epoch(3)
    assert seen(loop) == epochs[3][1:]


def test_an_unused_iterator_changes_nothing(files, epochs):
    pipe = numbered(files)
    running = iter(pipe)
    next(running)
    state = pipe.state_dict()
    iter(pipe)
    assert pipe.state_dict() == state
    assert seen(running) == epochs[0][1:]


@pytest.mark.parametrize("inner", [lambda pipe: next(iter(pipe)), list])
def test_a_loop_inside_another_leaves_it_and_its_checkpoint_alone(files, epochs, inner):
    pipe = numbered(files)
    for expected in epochs[:2]:
        batches = []
        for batch in pipe:
            batches.append(batch)
            state = pipe.state_dict()
            if len(batches) < len(expected):
                inner(pipe)
            assert pipe.state_dict() == state
        assert seen(batches) == expected


def test_a_look_after_the_last_batch_does_not_cost_the_next_epoch(files, epochs):
    pipe = numbered(files)
    for expected in epochs[:3]:
        batches = []
        for batch in pipe:
            batches.append(batch)
            state = pipe.state_dict()
            next(iter(pipe))
            assert pipe.state_dict() == state
        assert seen(batches) == expected


@pytest.mark.parametrize("lockstep", [0, 1])
def test_a_loop_inside_another_leaves_it_alone_in_both_clients(connect, files, lockstep):
    expected = connect(numbered(files))
    client = connect(numbered(files, lockstep=lockstep))
    assert client.loop_with_looks() == expected.loop()
    assert client.state() == expected.state()
    assert client.loop() == expected.loop()


def test_a_look_in_lockstep_does_not_wait_for_the_others_to_finish_the_epoch(files, epochs):
    one, other = (numbered(files, lockstep=2, seed=5) for _ in range(2))
    other.build()
    batches = [
        (a, b, next(iter(one))) for a, b in itertools.islice(zip(one, other, strict=True), 4)
    ]
    assert seen(a for a, _, _ in batches) == epochs[0][:4]


def test_two_loops_side_by_side_each_give_a_whole_epoch(files, epochs):
    pipe = numbered(files)
    first, second = zip(*zip(pipe, pipe, strict=True), strict=True)
    assert [seen(first), seen(second)] == epochs[:2]


def test_an_iterator_that_is_kept_holds_up_no_training(files, epochs):
    pipe = numbered(files)
    kept = iter(pipe)
    next(kept)
    for epoch in (1, 2, 3):
        batches = []
        for batch in pipe:
            batches.append(batch)
            if len(batches) == 3:
                state = pipe.state_dict()
                assert (state["epoch"], state["position"]) == (epoch, 12)
        assert seen(batches) == epochs[epoch]
    assert pipe.state_dict()["epoch"] == 4
    assert seen(kept) == epochs[0][1:]


def test_an_iterator_that_is_kept_after_its_last_batch_holds_up_nothing(files, epochs):
    pipe = numbered(files)
    kept = iter(pipe)
    assert seen(next(kept) for _ in range(len(pipe))) == epochs[0]
    assert seen(pipe) == epochs[1]
    assert pipe.state_dict()["epoch"] == 2


def counting():
    yield from ([i] for i in range(5))


@pytest.mark.parametrize("source", [counting, list(counting())])
def test_a_source_that_can_be_read_twice_serves_two_loops(source):
    pipe = build(lambda: fn.external_source(source))
    pairs = [values([batch, next(iter(pipe))]) for batch in pipe]
    assert pairs == [[[i], [0]] for i in range(5)]


def test_a_source_that_cannot_ends_no_loop_in_silence():
    pipe = build(lambda: fn.external_source(counting()))
    with pytest.raises(feedline.Error, match="can be read only once"):
        [next(iter(pipe)) for _ in pipe]


@pytest.mark.parametrize("last_batch", ["partial", "fill", "drop"])
@pytest.mark.parametrize("samples", [19, 22])
@pytest.mark.filterwarnings("ignore:with several shards")
def test_skipping_batches_equals_taking_them(files, last_batch, samples):
    def make():
        return numbered(files, 2, samples, last_batch=last_batch, shard_id=1, num_shards=3)

    expected = seen(make())
    for count in range(len(expected) + 2):
        pipe = make()
        pipe._skip(count)
        assert seen(pipe) == expected[count:]
        assert pipe.state_dict()["epoch"] == 1


COPIERS = [copy.copy, copy.deepcopy, lambda pipe: pickle.loads(pickle.dumps(pipe))]


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_goes_on_from_the_same_place_by_itself(files, copier):
    pipe = numbered(files, seed=-1)
    assert len(pipe) == 6
    assert seen(copier(pipe)) == seen(pipe)
    pipe.run()
    twin = copier(copier(pipe))
    rest = seen(twin) + seen(twin)
    assert len(rest) == 11
    assert seen(pipe) + seen(pipe) == rest


@pytest.mark.parametrize("copier", COPIERS)
@pytest.mark.parametrize("source", [counting, list(counting()), iter(list(counting()))])
def test_a_copy_has_its_own_place_in_a_source(copier, source):
    pipe = build(lambda: fn.external_source(copy.copy(source)))
    pipe.run()
    assert values(copier(pipe)) == values(pipe) == [[1], [2], [3], [4]]


class Squares(Pipeline):
    count = 0

    def define_graph(self):
        self.numbers = fn.external_source()
        return self.numbers * self.numbers

    def iter_setup(self):
        self.count += 1
        self.feed_input(self.numbers, [self.count])


@pytest.mark.parametrize("copier", COPIERS)
def test_a_subclass_is_copied_with_its_attributes(copier):
    pipe = Squares(1)
    pipe.run()
    twin = copier(pipe)
    assert values(itertools.islice(twin, 4)) == [[4], [9], [16], [25]]
    assert values([pipe.run()]) == [[4]]


def test_a_running_generator_is_refused_by_name():
    pipe = build(lambda: fn.external_source(counting(), name="x"))
    pipe.build()
    with pytest.raises(feedline.Error, match="'x' is a generator"):
        pickle.dumps(pipe)


def beside_reader(files, source, last_batch="partial", **arguments):
    def define():
        return fn.external_source(source, **arguments), fn.readers.file(files=files[:5])[1]

    return build(define, 2, last_batch=last_batch)


def endless():
    yield from ([i, i] for i in itertools.count())


@pytest.mark.parametrize("source", [endless, lambda i: [i, i], [[i, i] for i in range(100)]])
def test_an_endless_source_goes_on_through_a_readers_epochs(files, source):
    pipe = beside_reader(files, source)
    firsts = []
    for epoch in range(3):
        pipe.set_epoch(epoch)
        firsts.append([pair[0] for pair in values(pipe)])
    assert firsts == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
    assert values([next(iter(pipe))]) == [[9, 9]]
    assert [pair[0] for pair in values(pipe)] == [12, 13, 14]


@pytest.mark.parametrize("last_batch", ["partial", "drop"])
def test_a_source_as_long_as_the_reader_stays_in_step_with_it(files, last_batch):
    def numbers(at):
        if at.idx_in_epoch == 5:
            raise StopIteration
        return np.int32([at.idx_in_epoch])

    pipe = beside_reader(files, numbers, last_batch, batch=False)
    for limit in (1, None, 1, None, None):
        batches = list(itertools.islice(pipe, limit))
        assert len(batches) == (limit or len(pipe))
        for own, labels in batches:
            np.testing.assert_array_equal(own, labels)
