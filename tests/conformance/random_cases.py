"""The random operators. Each output has one shape, and its elements are compared as variables."""

import importlib

import numpy as np
from cases import case, photo_files
from PIL import Image

DRAWS = 6000


def mean(lib, data, **axes):
    return lib.fn.reductions.mean(data, **axes)


def whole(lib, value):
    """So that what is equal but for rounding counts as one value."""
    return lib.fn.cast(value, dtype=lib.types.INT32)


@case(draws=DRAWS)
def distributions(lib):
    random = lib.fn.random
    return (
        random.coin_flip(probability=0.3),
        random.uniform(range=[2, 5], shape=[2]),
        random.uniform(values=[1, 4, 4, 9], dtype=lib.types.INT32),
        random.normal(mean=3, stddev=2),
        random.normal(shape=[1000])[::111],
        *(random.beta(alpha=a, beta=b) for a, b in ((0.3, 0.3), (1, 1), (5, 0.8))),
        lib.fn.batch_permutation(),
        lib.fn.batch_permutation(allow_repetitions=True, no_fixed_points=True),
    )


@case(draws=DRAWS)
def random_windows(lib):
    fn = lib.fn
    ramp = lib.types.Constant(
        np.indices((90, 120, 1))[:2, ..., 0].transpose(1, 2, 0).astype(np.uint8), layout="HWC"
    )
    encoded = lib.types.Constant(
        np.fromfile(min(photo_files(), key=lambda p: p.stat().st_size), np.uint8)
    )
    narrow = {"random_area": [0.3, 0.6], "random_aspect_ratio": [0.4, 1.1]}
    return (
        *fn.random_crop_generator(lib.types.Constant([375, 500])),
        *fn.random_crop_generator(lib.types.Constant([375, 500]), **narrow),
        fn.random_resized_crop(ramp, size=[4, 4])[::3, ::3],
        fn.decoders.image_random_crop(encoded, **narrow).shape(),
    )


@case(draws=DRAWS)
def random_box_crops(lib):
    fn = lib.fn
    rows = [[0.1, 0.2, 0.6, 0.7], [0.3, 0.3, 0.9, 0.8], [0.2, 0.1, 0.7, 0.9]]
    boxes = lib.types.Constant(np.float32(rows))
    labels = lib.types.Constant(np.int32([1, 2, 4]))
    ssd = {"aspect_ratio": [0.5, 2], "scaling": [0.3, 1], "num_attempts": 50}
    choices = [
        {"thresholds": [0, 0.1, 0.3, 0.5, 0.7, 0.9], **ssd},
        {"thresholds": [0.6], "threshold_type": "overlap", "allow_no_crop": False, **ssd},
        {
            "thresholds": [0.4],
            "all_boxes_above_threshold": False,
            "bbox_prune_threshold": 0.7,
            **ssd,
        },
        {"crop_shape": [200, 150], "input_shape": [500, 375], "allow_no_crop": False},
        {"input_shape": [500, 250], "allow_no_crop": False, **ssd},
    ]
    outputs = []
    for options in choices:
        anchor, shape, kept, own = fn.random_bbox_crop(boxes, labels, bbox_layout="xyXY", **options)
        total = fn.reductions.sum(fn.cat(kept, boxes), axes=[0])
        outputs += [anchor, shape, whole(lib, total * 999), fn.reductions.sum(fn.cat(own, labels))]
    speck = lib.types.Constant(np.float32([[0.1, 0.1, 0.2, 0.15]]))
    return *outputs, *fn.random_bbox_crop(speck, thresholds=[0, 0.1], **ssd)


@case(draws=DRAWS)
def random_objects(lib):
    mask = np.zeros((8, 20, 24), np.uint8)
    mask[1:3, 2:5, 3:9] = mask[3:7, 5:12, 9:11] = mask[0, 0, 0] = 1
    mask[4:, 14:, 1:20] = 2
    mask[:2, 10:13, 15:] = mask[5:, :4, 20:] = 5
    node = lib.types.Constant(mask)
    draw = lib.fn.segmentation.random_object_bbox
    start, end = draw(node, format="start_end", foreground_prob=0.6, k_largest=2)
    return (
        start,
        end,
        *draw(node, classes=[1, 5], class_weights=[1, 3], output_class=True),
        draw(node, ignore_class=True, threshold=[2, 3, 3], format="box"),
        lib.fn.roi_random_crop(node, roi_start=start, roi_end=end, crop_shape=[4, 9, 9]),
        lib.fn.roi_random_crop(roi_start=[2, 5], roi_shape=[3, 30], crop_shape=[9, 9]),
    )


@case(draws=DRAWS)
def augmentation_schemes(lib):
    def module(name):
        return importlib.import_module(f"{lib.__name__}.auto_aug.{name}")

    with Image.open(photo_files()[1]) as photo:
        image = lib.types.Constant(np.asarray(photo.resize((64, 48))), layout="HWC")
    policies = ["image_net", "reduced_image_net", "reduced_cifar10", "svhn"]
    rand, trivial = module("rand_augment"), module("trivial_augment")
    results = [module("auto_augment").auto_augment(image, name) for name in policies]
    results += [
        module("auto_augment").auto_augment_image_net(image, shape=[48, 64]),
        rand.rand_augment(image, 2, 15, shape=image.shape()),
        rand.rand_augment(image, 1, 5, monotonic_mag=False, excluded=["rotate"]),
        trivial.trivial_augment_wide(image, fill_value=None),
    ]
    # In steps of 8 levels, since the two round differently.
    return tuple(whole(lib, mean(lib, x[:20, :30], axes=[0, 1]) / 8) for x in results)
