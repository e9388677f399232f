"""The seeds, epochs, states and sharing of feedline.torch.DataLoader."""

import copy
import itertools
import json
import os
import pickle
import random

import numpy as np
import pytest
from PIL import Image

import feedline
from harness import ROOT

pytest.importorskip("torchvision", reason="needs the frameworks extra")
import torch
from torch.utils import data
from torchvision import datasets
from torchvision.transforms import v2

from feedline.torch import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


class Draws(data.Dataset):
    def __init__(self, size=13):
        self.size, self.generator = size, np.random.default_rng(0)

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        drawn = [random.random(), np.random.random(), torch.rand(()), self.generator.random()]
        return torch.tensor(drawn), int(index)


class ShufflesByItself(data.Sampler):
    def __iter__(self):
        return iter(np.random.permutation(13).tolist())


def rows(batches):
    """Returns each sample's label, and a hash of its data."""
    pairs = (pair for values, labels in batches for pair in zip(labels, values, strict=True))
    return [(int(label), hash(value.numpy().tobytes())) for label, value in pairs]


@pytest.fixture(params=["python", "native", "both"])
def samples(request, dataset):
    """13 samples whose data is random, and whose labels are their indices."""
    if request.param == "python":
        return Draws()
    steps = [v2.RandomResizedCrop(8), v2.PILToTensor()]
    steps += [lambda image: image + torch.rand(())] * (request.param == "both")
    folder = datasets.ImageFolder(dataset, v2.Compose(steps))
    folder.samples = [(path, index) for index, (path, _) in enumerate(folder.samples[:13])]
    return folder


def test_samples_depend_on_the_seed_and_not_on_workers_or_batches(samples):
    def two_epochs(batch_size, workers, seed=5):
        loader = DataLoader(samples, batch_size, shuffle=True, num_workers=workers, seed=seed)
        return rows(loader) + rows(loader)

    before = torch.get_rng_state(), random.getstate()
    expected = two_epochs(4, 0)
    assert torch.get_rng_state().equal(before[0])
    assert random.getstate() == before[1]
    assert sorted(label for label, _ in expected[:13]) == list(range(13))
    assert [label for label, _ in expected[:13]] != [label for label, _ in expected[13:]]
    assert len(set(expected)) == 26
    assert two_epochs(3, 2) == expected != two_epochs(4, 0, seed=6)


@pytest.mark.parametrize("steps", [0, 1, 3, 4, 6])
def test_a_state_resumes_at_any_batch_size_and_number_of_workers(samples, steps):
    loader = DataLoader(samples, 4, shuffle=True, num_workers=steps % 2)
    batches = itertools.chain.from_iterable([loader] * 3)
    list(itertools.islice(batches, steps))
    state = json.loads(json.dumps(loader.state_dict()))
    expected = rows(batches)
    other = DataLoader(samples, 3, shuffle=True, num_workers=1 - steps % 2)
    other.load_state_dict(state)
    assert rows(itertools.chain(*[other] * (3 - steps // 4))) == expected


SAMPLERS = {
    "weighted": lambda: data.WeightedRandomSampler([1, 5] * 6 + [0], 20),
    "subset": lambda: data.SubsetRandomSampler([1, 1, 1, 4, 7, 9, 12]),
    "own generator": lambda: data.RandomSampler(range(13), generator=torch.Generator()),
    "distributed": lambda: data.DistributedSampler(range(13), 2, 1),
    "custom": ShufflesByItself,
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_every_sampler_resumes_in_mid_epoch(name):
    loader = DataLoader(Draws(), 2, sampler=SAMPLERS[name]())
    loader.set_epoch(3)
    loop = iter(loader)
    first = rows([next(loop)])
    state = pickle.loads(pickle.dumps(loader.state_dict()))
    expected = rows(loop)
    assert len(set(first + expected)) == len(first + expected)  # A repeated index draws anew.
    other = DataLoader(Draws(), 3, sampler=SAMPLERS[name]())
    other.load_state_dict(state)
    before = torch.get_rng_state(), np.random.get_state()[1].tolist()
    assert rows(other) == expected
    assert torch.get_rng_state().equal(before[0])
    assert np.random.get_state()[1].tolist() == before[1]


def test_a_state_that_does_not_fit_is_refused():
    class Unrepeatable(data.Sampler):
        def __iter__(self):
            return iter(np.random.default_rng().permutation(5000).tolist())

    def state_of(loader):
        next(iter(loader))
        return loader.state_dict()

    def resume(state, *arguments, **named):
        loader = DataLoader(*arguments, **named)
        loader.load_state_dict(state)
        return list(loader)

    shuffled = state_of(DataLoader(range(5000), 5, shuffle=True))
    with pytest.raises(feedline.Error, match="5000 samples, but this one has 9"):
        resume(shuffled, range(9))
    with pytest.raises(feedline.Error, match="which a DistributedSampler on 2 cannot continue"):
        resume(shuffled, range(5000), sampler=data.DistributedSampler(range(5000), 2, 0))
    listed = state_of(DataLoader(range(5000), batch_sampler=[range(5), range(5)]))
    unrepeatable = state_of(DataLoader(range(5000), 5, sampler=Unrepeatable()))
    with pytest.raises(feedline.Error, match="not those that it gave before"):
        resume(unrepeatable, range(5000), sampler=Unrepeatable())
    with pytest.raises(feedline.Error, match="inside one of this batch sampler's batches"):
        resume(listed, range(5000), batch_sampler=[range(3), range(3)])
    for wrong in ({}, shuffled | {"version": 2}, shuffled | {"position": "1"}):
        with pytest.raises(feedline.Error, match="state"):
            resume(wrong, range(5000))


def test_the_stored_state_of_version_1_still_resumes():
    stored = json.loads((ROOT / "tests/samples/dataloader-state-v1.json").read_text())
    loader = DataLoader(Draws(), 4, shuffle=True)
    loader.load_state_dict(stored["state"])
    values, labels = map(torch.cat, zip(*loader, strict=True))
    assert (labels.tolist(), values.tolist()) == (stored["labels"], stored["values"])


def test_the_seed_comes_from_pytorchs_generator():
    def after_seeding(seed, **arguments):
        loader = DataLoader(Draws(), 4, shuffle=True, **arguments)
        torch.manual_seed(seed)
        return rows(loader)

    assert after_seeding(1) == after_seeding(1) != after_seeding(2)
    own = [{"generator": torch.Generator().manual_seed(seed)} for seed in (3, 3, 4)]
    assert after_seeding(1, **own[0]) == after_seeding(2, **own[1]) != after_seeding(1, **own[2])


def test_resetting_the_generator_repeats_a_loop():
    generator = torch.Generator().manual_seed(1)
    loader = DataLoader(Draws(), 4, shuffle=True, generator=generator)
    first, second = rows(loader), rows(loader)
    generator.manual_seed(1)
    assert rows(loader) == first != second


@pytest.mark.parametrize("is_own", [False, True], ids=["global", "own"])
def test_seeding_the_generator_again_determines_the_next_loop(is_own):
    def epochs(numbers):
        generator = torch.Generator() if is_own else torch.default_generator
        loader = DataLoader(Draws(), 4, shuffle=True, generator=generator if is_own else None)
        return [generator.manual_seed(100 + number) and rows(loader) for number in numbers]

    first, second, third, again = epochs([0, 1, 2, 1])
    assert len(set(first + second + third)) == 3 * 13
    assert [third, again] == [*epochs([2]), second]


def test_a_look_after_loading_leaves_the_position():
    loader, other = (DataLoader(Draws(), 4, shuffle=True) for _ in range(2))
    next(loop := iter(loader))
    other.load_state_dict(loader.state_dict())
    next(iter(other))
    assert rows(other) == rows(loop)


def test_ranks_that_repeat_an_index_draw_differently():
    class Repeats(data.Sampler):
        def __init__(self, rank):
            self.rank, self.num_replicas = rank, 2

        def __iter__(self):
            return iter(range(13))

    first, second = (DataLoader(Draws(), 4, sampler=Repeats(rank), seed=1) for rank in range(2))
    assert not set(rows(first)) & set(rows(second))


@pytest.mark.parametrize("workers", [0, 1])
def test_generators_that_were_seeded_alike_stay_in_step(workers):
    generators = [np.random.default_rng(seed) for seed in (1, 1, 2)]

    def collate(_):
        return [generator.random() for generator in generators]

    loader = DataLoader(range(3), collate_fn=collate, num_workers=workers)
    image, mask, other = zip(*loader, *loader, strict=True)
    assert image == mask
    assert len({*image, *other}) == 12
    assert generators[2].random() == np.random.default_rng(2).random()


def test_a_workers_seed_differs_in_each_epoch():
    loader = DataLoader([0], collate_fn=lambda _: data.get_worker_info().seed, num_workers=1)
    assert list(loader) != list(loader)


def test_a_look_inside_a_loop_leaves_it_and_its_state_alone():
    plain, loader = (DataLoader(Draws(), 4, shuffle=True, seed=1) for _ in range(2))
    for _ in range(2):
        for expected, batch in zip(plain, loader, strict=True):
            assert rows([batch]) == rows([expected])
            if len(batch[1]) == 4:
                next(iter(loader))
            assert loader.state_dict() == plain.state_dict()


def test_no_two_loops_draw_alike_whatever_the_sampler_is_told():
    sampler = data.DistributedSampler(range(13), 1, 0)
    loader = DataLoader(Draws(), 13, sampler=sampler)
    kept = iter(loader)
    drawn = rows([next(kept)])
    for epoch in (0, 1, 2, 2):
        sampler.set_epoch(epoch)
        drawn += rows(loader)
    assert len(set(drawn)) == 5 * 13


def test_ranks_resume_from_one_ranks_state_at_another_size():
    def rank(number, ranks):
        sampler = data.DistributedSampler(range(24), ranks, number)
        return DataLoader(Draws(24), 2, sampler=sampler, seed=1)

    loaders = [rank(number, 3) for number in range(3)]
    loops = [iter(loader) for loader in loaders]
    assert len({row for loop in loops for row in rows([next(loop)])}) == 6
    state = loaders[0].state_dict()
    fewer = [rank(number, 2) for number in range(2)]
    for loader in fewer:
        loader.load_state_dict(state)
    assert sorted(rows(itertools.chain(*fewer))) == sorted(rows(itertools.chain(*loops)))


def test_a_rank_with_an_order_of_its_own_does_not_take_anothers(monkeypatch):
    first = DataLoader(Draws(), 4, shuffle=True, seed=0)
    next(loop := iter(first))
    state = first.state_dict()
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    second = DataLoader(Draws(), 4, shuffle=True, seed=1)
    second.load_state_dict(state)
    assert rows(second) == rows(DataLoader(Draws(), 4, shuffle=True, seed=1))[4:] != rows(loop)


def test_after_an_epochs_last_batch_the_program_says_which_epoch_comes():
    loader = DataLoader(Draws(), 13, shuffle=True, seed=1)
    next(iter(loader))
    state, second = loader.state_dict(), rows(loader)
    for asked_for, expected in ((None, second), (1, second), (0, [])):
        other = DataLoader(Draws(), 13, shuffle=True)
        other.load_state_dict(state)
        if asked_for is not None:
            other.set_epoch(asked_for)
        assert rows(other) == expected


def test_a_copy_goes_on_from_the_same_place():
    loader = DataLoader(Draws(), 4, shuffle=True, num_workers=1)
    next(loop := iter(loader))
    twins = [copy.copy(loader), copy.deepcopy(loader), pickle.loads(pickle.dumps(loader))]
    assert [rows(twin) for twin in twins] == [rows(loop)] * 3


class Stream(data.IterableDataset):
    def __iter__(self):
        return ((torch.rand(1), index) for index in range(7))


def test_an_iterable_dataset_resumes_by_reading_again():
    loader = DataLoader(Stream(), 2, num_workers=1)
    next(loop := iter(loader))
    state = loader.state_dict()
    expected = rows(loop) + rows(loader)
    assert [label for label, _ in expected] == [*range(2, 7), *range(7)]
    other = DataLoader(Stream(), 2, num_workers=1)
    other.load_state_dict(state)
    assert rows(other) + rows(other) == expected
    with pytest.raises(feedline.Error, match="same batch_size and num_workers"):
        DataLoader(Stream(), 3).load_state_dict(state)


@pytest.fixture
def own_daemon(new_daemon, monkeypatch):
    daemon = new_daemon()
    monkeypatch.setenv("FEEDLINE_ADDRESS", daemon.address)
    return daemon


def test_sharing_computes_each_batch_once_and_changes_nothing(samples, own_daemon):
    arguments = {"batch_size": 4, "shuffle": True, "seed": 1}
    first, second = (DataLoader(samples, **arguments, share="key") for _ in range(2))
    together = [rows(pair) for pair in zip(first, second, strict=True)]
    assert own_daemon.shared()["computed_samples"] == 13
    expected = [rows([batch]) * 2 for batch in DataLoader(samples, **arguments)]
    assert together == expected
    del first
    assert len(rows(second)) == 13


def test_different_datasets_with_one_key_do_not_mix(own_daemon):
    parts = [data.Subset(range(9), indices) for indices in ([0, 1, 2], [3, 4, 5])]
    loaders = [DataLoader(part, 3, seed=1, share="key") for part in parts]
    assert [torch.cat(list(loader)).tolist() for loader in loaders] == [[0, 1, 2], [3, 4, 5]]


def test_a_daemons_restart_changes_nothing(samples, own_daemon):
    loader, alone = (DataLoader(samples, 2, shuffle=True, seed=1, share=key) for key in ("a", None))
    taken = []
    for batch in loader:
        taken += rows([batch])
        if len(taken) == 4:
            own_daemon.kill()
            own_daemon.start()
    assert taken == rows(alone)


def test_a_file_that_has_changed_is_read_again(tmp_path):
    (tmp_path / "class").mkdir()
    Image.new("RGB", (4, 4)).save(path := tmp_path / "class/a.png")
    loader = DataLoader(datasets.ImageFolder(tmp_path, v2.PILToTensor()), seed=1)
    for level in (10, 20):
        Image.new("RGB", (4, 4), (level,) * 3).save(tmp_path / "new.png")
        os.replace(tmp_path / "new.png", path)
        loader.set_epoch(0)
        assert [images.unique().item() for images, _ in loader] == [level]
