"""Random graphs give equal bytes with the cache off, cold, warm, partial and damaged."""

import random

import pytest

from caching import FORMATS, cache_of, digests, packs_of, restart, write_images
from feedline import fn, pipeline_def, types

GRAPHS = 4  # For each seed.


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    write_images(folder, 16, list(FORMATS))
    return folder


def anywhere():
    return fn.random.uniform(range=[0, 1])


def decoder(choose):
    side = choose.randint(70, 120)
    common = {"output_type": choose.choice([types.RGB, types.RGB, types.BGR, types.GRAY])}
    if choose.random() < 0.2:
        common["dtype"] = types.UINT16
    return choose.choice(
        [
            lambda x: fn.decoders.image(x, **common),
            lambda x: fn.decoders.image(x, reduce_to=side, **common),
            lambda x: fn.decoders.image_random_crop(x, random_area=[0.5, 1], **common),
            lambda x: fn.decoders.image_crop(x, crop=[side, 90], **common),
            lambda x: fn.decoders.image_crop(x, crop=[side, 90], crop_pos_y=anywhere(), **common),
            lambda x: fn.decoders.image_slice(x, start=[5, 9], shape=[side, 80], **common),
        ]
    )


def maybe_flipped(image):
    if fn.random.coin_flip(dtype=types.BOOL):
        image = fn.flip(image, vertical=1)
    return image


def step(choose):
    """Each takes and gives an image whose sides have at least 40 pixels."""
    side = choose.randint(40, 90)
    return choose.choice(
        [
            lambda x: fn.resize(x, size=side, mode="not_smaller"),
            lambda x: fn.resize(x, size=[side, 64]),
            lambda x: fn.resize(x, resize_shorter=fn.random.uniform(range=[41, 70])),
            lambda x: fn.random_resized_crop(x, size=[side, side]),
            lambda x: fn.crop(x, crop=[40, 40]),
            lambda x: fn.crop(x, crop=[40, 40], crop_pos_x=anywhere(), crop_pos_y=anywhere()),
            lambda x: fn.gaussian_blur(x, sigma=side / 40),
            lambda x: fn.flip(x, horizontal=fn.random.coin_flip()),
            lambda x: fn.cast(x * 0.5 + side, dtype=types.UINT8),
            lambda x: fn.reshape(x, rel_shape=[1, 1, 1], layout="HWC"),
            lambda x: fn.rotate(x, angle=side),
        ]
    )


def random_graph(choose, root):
    """Returns a function that makes one pipeline for a daemon's address."""
    decode = decoder(choose)
    stem = [step(choose) for _ in range(choose.randint(0, 2))]
    arms = [
        [step(choose) for _ in range(choose.randint(0, 2))] for _ in range(choose.randint(1, 2))
    ]
    extra = choose.choice([None, None, fn.peek_image_shape, lambda files: files])
    has_branch = choose.random() < 0.3
    shuffles, batch_size, seed = choose.random() < 0.5, choose.randint(1, 7), choose.randint(0, 99)

    def define():
        files, labels = fn.readers.file(file_root=root, random_shuffle=shuffles)
        image = decode(files)
        for apply in stem:
            image = apply(image)
        outputs = [labels] if extra is None else [labels, extra(files)]
        for arm in arms:
            view = image
            for apply in arm:
                view = apply(view)
            if has_branch:
                view = maybe_flipped(view)
            outputs.append(view)
        return tuple(outputs)

    make = pipeline_def(enable_conditionals=True)(define)
    return lambda address, **others: make(
        **{"batch_size": batch_size, "seed": seed, "address": address} | others
    )


def damage(choose, path):
    data = bytearray(path.read_bytes())
    if choose.random() < 0.25:
        del data[choose.randrange(len(data)) :]
    else:
        for _ in range(1 + len(data) // 40_000):
            data[choose.randrange(len(data))] ^= 1 << choose.randrange(8)
    path.write_bytes(data)


@pytest.mark.parametrize("seed", range(6))
def test_the_cache_changes_no_byte(caching, plain, root, seed):
    choose = random.Random(seed)
    graphs = [random_graph(choose, root) for _ in range(GRAPHS)]
    expected = [digests(graph(plain), 4) for graph in graphs]

    def check(daemon, epochs):
        for number, graph in enumerate(graphs):
            got = digests(graph(daemon.address), epochs)
            assert got == expected[number][: 16 * epochs], number
        return cache_of(daemon)

    daemon = caching()
    check(daemon, 4)  # Cold.
    restart(daemon)
    assert check(daemon, 2)["hits"] >= 16  # Warm.
    daemon.stop()
    for store in ("samples", "indexes"):
        for path in packs_of(daemon, store) + packs_of(daemon, store, "keys")[::3]:
            damage(choose, path)
    daemon.start()
    assert check(daemon, 3)["samples"]["damaged"] > 0
    partial = check(caching(limit="500kB"), 4)
    assert partial["samples"]["bytes"] <= 500_000


@pytest.mark.parametrize("seed", range(3))
def test_sharing_by_sample_changes_no_byte(caching, plain, root, seed):
    choose = random.Random(100 + seed)
    daemon = caching(limit=choose.choice([0, "64MiB"]) if seed else 0)
    for _ in range(GRAPHS):
        graph = random_graph(choose, root)
        expected = digests(graph(plain), 2)
        pipes = [graph(daemon.address, batch_size=size) for size in choose.sample(range(1, 9), 3)]
        for pipe in pipes:
            pipe.build()
        assert [digests(pipe, 2) for pipe in pipes] == [expected] * 3
    assert daemon.status()["shared_samples"] > 0
