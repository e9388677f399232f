"""feedline.torch.DataLoader gives what PyTorch's gives."""

import collections
import dataclasses
import os
import random
import time

import numpy as np
import pytest
from PIL import Image

import feedline
from harness import wait_until
from processes import descendants, is_alive

pytest.importorskip("torchvision", reason="needs the frameworks extra")
import torch
from torch.utils import data
from torchvision import datasets, transforms, tv_tensors
from torchvision.transforms import v2

from feedline.torch import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Wrapped:
    content: object


class Generated(data.Dataset):
    def __init__(self, size, make):
        self.size, self.make = size, make

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.make(range(self.size)[index])


class ReadsBatches(Generated):
    def __getitems__(self, indices):
        return [self.make(index + 100) for index in indices]


SAMPLES = [
    lambda i: i,
    lambda i: (torch.full((3, 40, 50), i / 3), i % 4),
    lambda i: {"text": f"é{i}", "ids": np.arange(5) + i, "score": i / 2, "ok": i % 2 == 0},
    lambda i: Pair(np.full((90, 90), i, np.float32).T, [b"x", np.uint8(i)]),
    lambda i: torch.full((100, 200), i, dtype=torch.bfloat16)[:, ::2],
    lambda i: (tv_tensors.Image(torch.full((3, 80, 80), i)), torch.empty(0, 4)),
]
COLLATORS = [None, None, None, list, lambda samples: Wrapped(data.default_collate(samples))]


def assert_alike(ours, theirs, levels=0):
    """`levels` is the mean difference that is allowed between images, of 255."""
    assert type(ours) is type(theirs)
    if isinstance(theirs, Image.Image):
        assert ours.mode == theirs.mode
        ours, theirs = np.asarray(ours), np.asarray(theirs)
    if isinstance(theirs, torch.Tensor | np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        a, b = (torch.tensor(x) if isinstance(x, np.ndarray) else x for x in (ours, theirs))
        scale = 255 if b.is_floating_point() else 1
        error = (a.double() - b.double()).abs().sum() * scale / max(b.numel(), 1)
        assert error <= (levels if b.ndim >= 3 else 0)
    elif isinstance(theirs, list | tuple):
        for one, other in zip(ours, theirs, strict=True):
            assert_alike(one, other, levels)
    elif isinstance(theirs, dict | Wrapped):
        ours, theirs = (x if isinstance(x, dict) else vars(x) for x in (ours, theirs))
        assert_alike(list(ours.items()), list(theirs.items()), levels)
    else:
        assert ours == theirs


def random_arguments(draw, dataset):
    """Returns arguments with which both loaders take the same order."""
    size = len(dataset)
    arguments = {"num_workers": draw.choice([0, 0, 1, 2]), "collate_fn": draw.choice(COLLATORS)}
    if arguments["num_workers"]:
        arguments |= {"prefetch_factor": draw.choice([None, 1, 3])}
        arguments |= {"persistent_workers": draw.random() < 0.5}
    if draw.random() < 0.2:
        batches = [draw.choices(range(size), k=draw.randint(1, 7)) for _ in range(4)]
        return arguments | {"batch_sampler": batches}
    arguments["sampler"] = draw.choice(
        [None, draw.choices(range(size), k=9), data.DistributedSampler(dataset, 3, 1, seed=4)]
    )
    if draw.random() < 0.1:
        return arguments | {"batch_size": None, "collate_fn": None}
    return arguments | {"batch_size": draw.choice([1, 4, 5, 30]), "drop_last": draw.random() < 0.3}


def randomly_wrapped(draw, dataset):
    for _ in range(draw.randrange(3)):
        if draw.random() < 0.5:
            dataset = data.Subset(dataset, draw.choices(range(len(dataset)), k=11))
        else:
            dataset = data.ConcatDataset([data.Subset(dataset, [2, 0]), dataset])
    return dataset


def assert_loaders_agree(dataset, arguments, levels=0):
    ours, theirs = DataLoader(dataset, **arguments), data.DataLoader(dataset, **arguments)
    assert isinstance(ours, data.DataLoader)
    assert len(ours) == len(theirs)
    expected = list(theirs)
    for _ in range(2):
        assert_alike(list(ours), expected, levels)


@pytest.mark.parametrize("seed", range(40))
def test_any_dataset_gives_pytorchs_batches(seed):
    draw = random.Random(seed)
    kind = ReadsBatches if draw.random() < 0.15 else Generated
    dataset = randomly_wrapped(draw, kind(draw.randint(3, 14), SAMPLES[seed % len(SAMPLES)]))
    assert_loaders_agree(dataset, random_arguments(draw, dataset))


def random_transform(draw):
    """Returns steps that draw nothing, and that end in images of one size."""
    lib = draw.choice([transforms, v2])
    choices = [
        lib.Resize(draw.randint(30, 90)),
        lib.Pad(3, fill=200),
        lib.RandomHorizontalFlip(1),
        lib.RandomVerticalFlip(0),
        lib.RandomInvert(1),
        lib.Lambda(lambda image: image.transpose(Image.Transpose.ROTATE_90)),
    ]
    steps = [*draw.sample(choices, draw.randrange(4)), lib.CenterCrop((28, 24))]
    endings = [
        [transforms.ToTensor(), lib.Normalize([0.5, 0.4, 0.3], [1, 1.5, 2])],
        [transforms.ToTensor(), lambda image: image.flip(0)],
        [lib.PILToTensor()],
        [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)],
        [np.array],
    ]
    return lib.Compose(steps + draw.choice(endings))


@pytest.mark.parametrize("seed", range(30))
def test_an_image_folder_gives_pytorchs_batches(dataset, seed):
    draw = random.Random(seed)
    relabel = draw.choice([None, None, lambda label: torch.eye(3)[label]])
    folder = randomly_wrapped(draw, datasets.ImageFolder(dataset, random_transform(draw), relabel))
    assert_loaders_agree(folder, random_arguments(draw, folder), levels=0.5)


def usual(*more):
    return v2.Compose(
        [v2.RandomResizedCrop(16), v2.RandomHorizontalFlip(), v2.PILToTensor(), *more]
    )


def places(loader):
    return [line.split()[:2] for line in loader.explain().splitlines()[1:]]


def test_the_usual_recipe_runs_in_the_daemon_with_no_worker(dataset, new_daemon, monkeypatch):
    daemon = new_daemon()
    monkeypatch.setenv("FEEDLINE_ADDRESS", daemon.address)
    monkeypatch.setattr(Image, "open", None)
    loader = DataLoader(datasets.ImageFolder(dataset, usual()), 8, shuffle=True, num_workers=4)
    assert {place for _, place in places(loader)} == {"daemon"}
    before = descendants(os.getpid())
    labels = []
    for images, some in loader:
        assert (images.dtype, some.dtype, some.ndim) == (torch.uint8, torch.int64, 1)
        images.zero_()
        labels += some.tolist()
        assert set(descendants(os.getpid())) <= set(before)
    assert sorted(labels) == [0] * 8 + [1] * 8 + [2] * 6 != labels
    assert daemon.shared()["computed_samples"] == 22


def test_explain_says_where_each_step_runs_and_why(dataset):
    class Mine(datasets.ImageFolder):
        pass

    steps = usual(lambda image: image, v2.CenterCrop(4))
    loader = DataLoader(datasets.ImageFolder(dataset, steps), 2, num_workers=1)
    assert [place for _, place in places(loader)] == ["daemon"] * 4 + ["workers"] * 3
    assert "Mine is not a class that Feedline knows" in DataLoader(Mine(dataset, steps)).explain()
    own = datasets.ImageFolder(dataset, steps, loader=Image.open)
    assert "a loader of its own" in DataLoader(own).explain()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_change_to_the_dataset_shows_in_the_next_loop(dataset, workers):
    for last in ([], [torch.clone]):
        folder = datasets.ImageFolder(dataset, usual(*last))
        loader = DataLoader(folder, 22, num_workers=workers)
        ((images, _),) = loader
        folder.transform.transforms[0].size = (8, 8)
        folder.samples[0] = (folder.samples[0][0], 7)
        ((smaller, labels),) = loader
        assert (images.shape[-1], smaller.shape[-1], labels[0]) == (16, 8, 7)


@pytest.mark.parametrize("last", [[], [torch.clone]], ids=["native", "then-python"])
def test_python_loads_a_file_that_the_daemon_cannot(tmp_path, last):
    (tmp_path / "class").mkdir()
    for number in range(4):
        image = Image.new("RGB", (9, 9), (number * 50, 0, 0))
        image.save(tmp_path / f"class/{number}.png", "PCX" if number in (1, 3) else "PNG")
    folder = datasets.ImageFolder(tmp_path, usual(*last))
    with pytest.warns(feedline.SampleWarning, match="1.png"):
        images = torch.cat([batch[0] for batch in DataLoader(folder, 3, num_workers=1)])
    assert images[:, 0, 0, 0].tolist() == [0, 50, 100, 150]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("last", [[], [torch.clone]], ids=["native", "then-python"])
def test_a_bad_file_is_raised_skipped_or_replaced(damaged_dataset, workers, last):
    folder = datasets.ImageFolder(damaged_dataset, usual(*last))
    folder.samples = [(path, index) for index, (path, _) in enumerate(folder.samples)]

    def labels(**arguments):
        loader = DataLoader(folder, 4, num_workers=workers, seed=1, **arguments)
        return [label for _, some in loader for label in some.tolist()]

    loop = iter(DataLoader(folder, 4, num_workers=workers))
    next(loop)
    with pytest.raises(OSError, match="truncated"):
        next(loop)
    assert next(loop)[1].tolist() == [8, 9, 10, 11]
    with pytest.warns(feedline.SampleWarning, match="sample 5: OSError"):
        assert labels(on_error="skip") == [*range(5), *range(6, 22)]
    with pytest.warns(feedline.SampleWarning):
        replaced = labels(on_error="replace")
    assert len(replaced) == 22
    assert [index for index, label in enumerate(replaced) if index != label] == [5]
    # A substitute from outside the sampler could be a validation sample.
    with pytest.warns(feedline.SampleWarning):
        assert set(labels(on_error="replace", sampler=[4, 5, 6, 5])) == {4, 6}


def test_mostly_bad_data_ends_the_loop():
    loader = DataLoader(Generated(64, lambda i: 1 / (i % 4 == 0)), 8, on_error="skip")
    with pytest.warns(feedline.SampleWarning), pytest.raises(feedline.Error, match="half"):
        list(loader)


def test_an_exception_keeps_its_class_and_names_its_sample():
    class LocalError(KeyError):
        pass

    def make(index):
        if index == 3:
            raise LocalError("no such thing")
        return next(iter([index] * (index != 5)))

    loop = iter(DataLoader(Generated(8, make), 2, num_workers=2))
    next(loop)
    with pytest.raises(KeyError, match=r"(?s)loading sample 3:\nTraceback.*in make.*no such thing"):
        next(loop)
    with pytest.raises(RuntimeError, match="StopIteration"):
        next(loop)
    assert next(loop).tolist() == [6, 7]


def test_samples_of_different_shapes_get_pytorchs_error(dataset):
    with pytest.raises(RuntimeError, match="stack expects each tensor to be equal size"):
        next(iter(DataLoader(datasets.ImageFolder(dataset, v2.PILToTensor()), 2)))


@pytest.mark.parametrize("context", [None, "spawn"])
def test_workers_are_set_up_as_pytorchs_are(context):
    class Local(data.Dataset):
        def __len__(self):
            return 6

        def __getitem__(self, _):
            info = data.get_worker_info()
            return info.id, info.num_workers, self.mark

    def initialise(worker):
        data.get_worker_info().dataset.mark = worker + 10

    arguments = {"worker_init_fn": initialise, "multiprocessing_context": context}
    loader = DataLoader(Local(), None, num_workers=1 if context else 2, **arguments)
    seen = {tuple(each) for each in loader}
    assert seen
    assert seen <= ({(0, 1, 10)} if context else {(0, 2, 10), (1, 2, 11)})


def test_a_worker_that_cannot_start_says_why():
    loader = DataLoader([1, 2], num_workers=1, worker_init_fn=lambda _: 1 / 0)
    with pytest.raises(feedline.Error, match=r"(?s)could not start.*ZeroDivisionError"):
        next(iter(loader))


def test_a_wait_ends_after_the_timeout():
    with pytest.raises(RuntimeError, match=r"timed out after 0\.2 seconds"):
        next(iter(DataLoader(Generated(2, lambda _: time.sleep(1000)), num_workers=1, timeout=0.2)))


def test_workers_last_for_one_loop_unless_they_are_persistent():
    def pids(loader):
        return set(torch.cat(list(loader)).tolist())

    samples = Generated(8, lambda _: os.getpid())
    first, second = (pids(loader) for loader in [DataLoader(samples, num_workers=2)] * 2)
    assert not first & second
    loader = DataLoader(samples, num_workers=2, persistent_workers=True)
    before = set(descendants(os.getpid()))
    pids(loader)
    wait_until(lambda: len(set(descendants(os.getpid())) - before) == 3)
    kept = set(descendants(os.getpid())) - before
    assert next(iter(loader)).item() in kept
    assert pids(loader) <= kept
    del loader
    wait_until(lambda: not any(map(is_alive, first | second | kept)))


def test_killed_workers_and_their_supervisor_are_replaced():
    before = set(descendants(os.getpid()))
    taken = []
    for batch in DataLoader(range(30), num_workers=2):
        taken.append(batch.item())
        if len(taken) in (3, 15):
            supervisor, *workers = (pid for pid in descendants(os.getpid()) if pid not in before)
            os.kill(workers[0] if len(taken) == 3 else supervisor, 9)
    assert taken == list(range(30))


def test_kept_batches_use_up_no_descriptors_and_stay_valid():
    before = len(os.listdir("/proc/self/fd"))
    kept = list(DataLoader(Generated(100, lambda i: torch.full((9000,), i)), num_workers=1))
    assert len(os.listdir("/proc/self/fd")) < before + 20
    assert [batch.add_(1).unique().tolist() for batch in kept] == [[i + 1] for i in range(100)]


def test_batches_go_to_the_device(dataset):
    images, labels = next(iter(DataLoader(datasets.ImageFolder(dataset, usual()), device="meta")))
    (batch,) = DataLoader([{"x": 1.0, "name": "a"}], device="meta")
    assert (images.is_meta, labels.is_meta, batch["x"].is_meta) == (True, True, True)
    assert batch["name"] == ["a"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch needs a real GPU")
@pytest.mark.parametrize("last", [[], [torch.clone]], ids=["native", "then-python"])
def test_batches_go_to_a_gpu_or_into_pinned_memory(dataset, last):
    def images(**arguments):
        folder = datasets.ImageFolder(dataset, usual(*last))
        return [batch[0] for batch in DataLoader(folder, 4, seed=1, num_workers=1, **arguments)]

    for plain, pinned, moved in zip(
        images(), images(pin_memory=True), images(device=0), strict=True
    ):
        assert (pinned.is_pinned(), moved.is_cuda) == (True, True)
        assert plain.equal(pinned)
        assert plain.equal(moved.cpu())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"on_error": "ignore"}, "on_error must be one of"),
        ({"seed": -1}, "seed must be from 0"),
        ({"share": True}, "share must be a name"),
        ({"shuffle": True, "sampler": [0]}, "mutually exclusive"),
    ],
)
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        DataLoader([1], **arguments)
