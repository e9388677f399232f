"""The daemon's rules of loops and epochs, as both clients and a client of one's own meet them."""

import random

import pytest

from clients import RawStream
from feedline import fn
from feedline.v1 import graph_pb2, service_pb2
from harness import build

Navigate = service_pb2.Navigate


def shuffled(files, **settings):
    def define():
        return fn.readers.file(files=[files[0]] * 10, random_shuffle=True)[1]

    return build(define, 4, seed=3, **settings)


@pytest.fixture
def raw(daemon, files):
    with RawStream(daemon, graph_pb2.Pipeline.FromString(shuffled(files).serialize())) as stream:
        yield stream


def navigate(raw, progress, **action):
    raw.send(navigate=Navigate(progress=progress, **action))
    return next(raw.responses).navigated


def at_start(raw):
    return service_pb2.Progress(places={0: {"cursor": raw.first.opened.cursor}})


def take_in_loop(progress, number):
    loop = progress.loops[number]
    place = progress.places[loop.place]
    loop.steps += 1
    place.has_stepped, place.looped_epoch = True, place.cursor.epoch
    place.cursor.position += 4


def test_a_loop_after_an_abandoned_one_starts_the_next_epoch(raw):
    progress = navigate(raw, at_start(raw), begin_loop={}).progress
    assert (progress.loops[1].epoch, progress.loops[1].announces_steps) == (0, False)
    take_in_loop(progress, 1)
    del progress.loops[1]
    progress = navigate(raw, progress, begin_loop={}).progress
    cursor = progress.places[progress.loops[2].place].cursor
    assert (progress.loops[2].epoch, cursor.epoch, cursor.position) == (1, 1, 0)


def test_looks_inside_a_loop_leave_no_places_or_requests_behind(raw):
    progress = navigate(raw, at_start(raw), begin_loop={}).progress
    take_in_loop(progress, 1)
    for look in range(2, 30):
        progress = navigate(raw, progress, begin_loop={}).progress
        progress = navigate(raw, progress, step_loop=look).progress
        take_in_loop(progress, look)
        del progress.loops[look]
    progress = navigate(raw, progress, step_loop=1).progress
    assert list(progress.places) == [0]
    assert not progress.loops[1].announces_steps


def test_nonsense_is_answered_and_harms_nothing(raw):
    draw = random.Random(1)

    def number():
        return draw.choice([0, 1, 2, 7, 10, -1, 2**31, 2**63 - 1, -(2**63)])

    def key():
        return draw.choice([0, 0, 1, 2, 2**64 - 1])

    def cursor():
        result = at_start(raw).places[0].cursor
        result.epoch, result.position = number(), number()
        result.dataset_size = draw.choice([10, 10, number()])
        return result

    def loop():
        return {"place": key(), "epoch": number(), "steps": number()}

    refused = 0
    for _ in range(1000):
        progress = service_pb2.Progress(
            places={key(): {"cursor": cursor(), "looped_epoch": number()} for _ in range(6)},
            loops={key(): loop() for _ in range(2)},
            **{name: key() for name in ("own_place", "leader", "newest_loop", "saved_loop")},
            side_epoch=number(),
            last_aside=draw.choice([None, loop()]),
        )
        actions = {"begin_loop": {}, "step_loop": key(), "set_epoch": number(), "load": cursor()}
        actions |= {"skip": {"batches": number()}, "recover": key(), "feeding": 1}
        name = draw.choice(list(actions))
        answer = navigate(raw, progress, **{name: actions[name]})
        assert answer.HasField("progress")
        refused += answer.HasField("error")
    assert 100 < refused < 900
    raw.send(tally=dict.fromkeys(("requested_samples", "failed_samples"), 2**63 - 1))
    assert not next(raw.responses).verdict.HasField("error")  # Its on_error is "raise".
    raw.send(flow={"credits": 1})
    assert len(next(raw.responses).batch.indices) == 4


def test_a_checkpoint_beside_a_kept_iterator_is_the_same_in_both_clients(connect, files):
    client = connect(shuffled(files))
    states = client.states_beside_kept_loop()
    assert [(state["epoch"], state["position"]) for state in states[:2]] == [(0, 4), (1, 8)]
    assert client.loop()[0]["epoch"] == 2


def test_loops_and_checkpoints_outlive_their_daemon(new_daemon, files):
    daemon = new_daemon()
    reference, pipe = shuffled(files), shuffled(files, address=daemon.address)
    epochs = [[batch.indices.tolist() for batch in reference] for _ in range(3)]
    outer, inner = iter(pipe), iter(pipe)
    taken = [next(outer), next(outer), next(inner)]
    daemon.kill()
    state = pipe.state_dict()
    assert (state["epoch"], state["position"]) == (0, 8)
    daemon.start()
    taken += [*inner, *outer]
    expected = epochs[0][:2] + epochs[1] + epochs[0][2:]
    assert [batch.indices.tolist() for batch in taken] == expected
    assert [batch.indices.tolist() for batch in pipe] == epochs[1]
