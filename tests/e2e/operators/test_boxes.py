"""Bounding boxes and objects in masks. scripts/conformance compares their draws with DALI's."""

import numpy as np
import pytest

import feedline
from feedline import fn, types
from harness import assert_same, build, pillow, run, run_batch

BOXES = np.float32([[0.1, 0.2, 0.5, 0.6], [0.4, 0.4, 0.9, 0.8], [0.0, 0.0, 0.1, 0.1]])


def test_boxes_are_flipped(device):
    flipped = run(fn.bb_flip, BOXES, ltrb=True, device=device)
    np.testing.assert_allclose(flipped[0], [0.5, 0.2, 0.9, 0.6])
    sized = run(fn.bb_flip, BOXES, horizontal=0, vertical=1, device=device)
    np.testing.assert_allclose(sized[0], [0.1, 0.2, 0.5, 0.6], atol=1e-6)


def test_a_crop_keeps_the_boxes_whose_centres_it_holds():
    def define(boxes):
        options = {"scaling": [0.3, 0.9], "aspect_ratio": [0.5, 2], "allow_no_crop": False}
        return fn.random_bbox_crop(boxes, [5, 6, 7], output_bbox_indices=True, **options)

    counts = set()
    for anchor, shape, boxes, labels, rows in zip(*run_batch(define, [BOXES] * 100), strict=True):
        assert 0.3 <= shape.min() <= shape.max() <= 0.9
        assert 0.5 <= shape[0] / shape[1] <= 2
        seen = (BOXES.reshape(3, 2, 2) - anchor) / shape
        assert_same(rows, np.int32(np.flatnonzero((abs(seen.mean(1) - 0.5) < 0.5).all(1))))
        np.testing.assert_allclose(boxes, seen[rows].clip(0, 1).reshape(-1, 4), atol=1e-6)
        assert_same(labels, rows + 5)
        counts.add(len(rows))
    assert counts == {1, 2, 3}


def test_an_impossible_threshold_ends_with_the_best_attempt():
    def define(boxes):
        return fn.random_bbox_crop(boxes, thresholds=[1], scaling=[0.2, 0.3], allow_no_crop=False)

    _, shapes, kept = run_batch(define, [BOXES, BOXES[:0]])
    assert 0.2 <= np.min(shapes) <= np.max(shapes) <= 0.3
    assert kept[1].shape == (0, 4)


def test_a_decoded_slice_is_that_part_of_the_image(files, device):
    def define():
        encoded, _ = fn.readers.file(files=files)
        where = {"device": "mixed", "gpu_backend": "host"} if device == "gpu" else {}
        return fn.decoders.image_slice(encoded, [0.2, 0.3], [0.6, 0.7], **where)

    for result, path in zip(build(define, len(files)).run()[0].as_cpu(), files, strict=True):
        image = pillow(path)
        top, left = (len(image) * 3 + 5) // 10, image.shape[1] // 5
        assert_same(result, image[top:, left : 4 * left])


def test_every_box_gets_an_anchor(device):
    anchors = [0.1, 0.2, 0.5, 0.5, 0.1, 0.2, 0.5, 0.7, 0.6, 0.6, 1, 1, 0, 0.9, 0.1, 1]

    def encode(boxes, **options):
        def define(x):
            return fn.box_encoder(x, np.int32([3, 8])[: len(boxes)], anchors=anchors, **options)

        return [output[0] for output in run_batch(define, [boxes], device)]

    boxes, labels = encode(BOXES[:2])
    assert labels.tolist() == [3, 3, 8, 0]
    np.testing.assert_allclose(
        boxes[1:], [[0.3, 0.4, 0.4, 0.4], [0.65, 0.6, 0.5, 0.4], [0.05, 0.95, 0.1, 0.1]], atol=1e-6
    )
    offsets, _ = encode(BOXES[:2], offset=True, stds=[0.1, 0.1, 0.2, 0.2])
    np.testing.assert_allclose(offsets[1::2], [[0, -1, 0, 5 * np.log(0.8)], [0] * 4], atol=1e-5)
    assert encode(BOXES[:0])[1].tolist() == [0] * 4


def objects(mask, **options):
    def define(x):
        return fn.segmentation.random_object_bbox(x, format="box", **options)

    return {tuple(box.tolist()) for box in run_batch(define, [mask] * 80)[0]}


def test_objects_touch_by_their_faces():
    rows = ["1.1.22", "1.1..2", "111.3.", "...1.."]
    mask = np.int16([[int(c.replace(".", "0")) for c in row] for row in rows])
    cup, corner, three, dot = (0, 0, 3, 3), (0, 4, 2, 6), (2, 4, 3, 5), (3, 3, 4, 4)
    assert objects(mask) == {cup, corner, three, dot}
    assert objects(mask, k_largest=1) == {cup, corner, three}
    assert objects(mask, k_largest=1, ignore_class=True) == {cup}
    assert objects(mask, class_weights=[0, 1, 1]) == {corner, three}
    assert objects(mask, threshold=2, classes=[2, 3]) == {corner}
    assert objects(mask, foreground_prob=0) == objects(mask * 0) == {(0, 0, 4, 6)}


def test_objects_in_random_volumes_are_those_of_a_flood_fill():
    for seed in range(8):
        mask = np.random.default_rng(seed).choice(np.uint8([0, 1, 1, 1, 2]), (2, 3, 3))
        names = np.arange(mask.size).reshape(mask.shape)
        places = list(np.ndindex(mask.shape))
        for a in places * 9:
            for b in places:
                if np.abs(np.subtract(a, b)).sum() == 1 and mask[a] == mask[b]:
                    names[a] = min(names[a], names[b])
        parts = [np.argwhere(names == name) for name in set(names[mask > 0])]
        assert objects(mask, ignore_class=True) == {(*p.min(0), *p.max(0) + 1) for p in parts}


def test_a_window_holds_as_much_of_the_region_as_it_can():
    def define():
        return fn.roi_random_crop(
            roi_start=[1, 2], roi_end=[3, 9], crop_shape=[5, 5], in_shape=[9, 9]
        )

    anchors = build(define, 100).run()[0].as_array()
    assert (set(anchors[:, 0]), set(anchors[:, 1])) == ({0, 1}, {2, 3, 4})


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda x: fn.random_bbox_crop(x * 640), "shares of its image"),
        (lambda x: fn.random_bbox_crop(x, [1, 2]), "2 labels for 3 boxes"),
        (lambda x: fn.random_bbox_crop(x, bbox_layout="xxYY"), "bbox_layout"),
        (lambda x: fn.bb_flip(x[:, :3]), "4"),
        (lambda x: fn.box_encoder(x, [1, 2, 3], anchors=[0] * 5), "4 values for each"),
        (lambda x: fn.segmentation.random_object_bbox(x), "mask of integers"),
        (
            lambda x: fn.roi_random_crop(x, roi_start=[0, 0], roi_end=[1, 1], crop_shape=[9, 1]),
            "must both fit",
        ),
        (lambda x: fn.random_crop_generator(types.Constant([0, 5])), "a height and a width"),
    ],
)
def test_mistakes_are_explained(define, message):
    with pytest.raises(feedline.Error, match=message):
        run_batch(define, [BOXES])


def test_a_window_of_fixed_size_is_never_the_whole_image():
    def define(x, **options):
        size = {"crop_shape": [30, 20], "input_shape": [100, 50]}
        return fn.random_bbox_crop(x, bbox_layout="xyXY", **size, **options)[1]

    assert_same(run_batch(define, [BOXES] * 50)[0], np.float32([[30, 20]] * 50))
    with pytest.raises(feedline.Error, match="cannot be true with crop_shape"):
        run_batch(lambda x: define(x, allow_no_crop=True), [BOXES])
