"""What operators take unnamed axes for. The expected layouts were observed in DALI 2.4."""

import functools

import numpy as np
import pytest

import feedline
from feedline import fn, types
from harness import as_version_1, assert_same, build, noise, run

CLIP = noise(4, 6, 8, 3)
CLIP[0] //= 4  # So that the frames' histograms differ.
ON_IMAGES = {
    "resize": {"resize_x": 4, "resize_y": 3},
    "random_resized_crop": {"size": 4, "seed": 1},
    "flip": {"vertical": 1},
    "rotate": {"angle": 30},
    "warp_affine": {"matrix": [1, 0.5, 1, 0, 1, 0]},
    "equalize": {},
    "hsv": {"hue": 30},
    "brightness_contrast": {"contrast": 0.5},
    "color_space_conversion": {"image_type": types.RGB, "output_type": types.GRAY},
}


def pipeline(operator, array, layout=None, device="cpu", **arguments):
    return build(lambda: operator(types.Constant(array, layout=layout, device=device), **arguments))


def result(pipe):
    (batch,) = pipe.run()
    return batch.as_cpu().at(0), batch.layout()


def frame_by_frame(operator, **arguments):
    return np.stack([run(operator, frame, layout="HWC", **arguments) for frame in CLIP])


@pytest.mark.parametrize("name", ON_IMAGES)
def test_four_axes_are_a_sequence(device, name):
    operator = functools.partial(getattr(fn, name), **ON_IMAGES[name])
    expected = frame_by_frame(operator)
    for given, carried in [(None, "FHWC"), ("THWC", "THWC"), ("NHWC", "NHWC")]:
        array, layout = result(pipeline(operator, CLIP, given, device))
        assert_same(array, expected)
        assert layout == carried
    assert result(pipeline(operator, CLIP[0], device=device))[1] == "HWC"


def test_five_axes_are_a_sequence_of_volumes():
    array, layout = result(pipeline(fn.flip, CLIP[None], horizontal=0, depthwise=1))
    assert_same(array, CLIP[None, ::-1])
    assert layout == "FDHWC"


def test_crops_take_four_axes_for_a_volume_unless_the_output_has_frames():
    array, layout = result(pipeline(fn.crop, CLIP, crop=[2, 2, 2]))
    assert_same(array, CLIP[1:3, 2:4, 3:5])
    assert layout == "DHWC"
    for asked, order in [("CDHW", (3, 0, 1, 2)), ("FCHW", (0, 3, 1, 2))]:
        array, layout = result(pipeline(fn.crop_mirror_normalize, CLIP, output_layout=asked))
        assert_same(array, np.float32(CLIP.transpose(order)))
        assert layout == asked


def test_frames_keep_their_letter_when_the_channels_move():
    array, layout = result(pipeline(fn.crop_mirror_normalize, CLIP, "THWC"))
    assert_same(array, np.float32(CLIP.transpose(0, 3, 1, 2)))
    assert layout == "TCHW"
    assert_same(run(fn.flip, array, layout=layout), array[..., ::-1])


def test_frames_are_not_filtered_together():
    def box(x):
        return fn.filter(x, types.Constant(np.full((3, 3), 1 / 9, np.float32)))

    for operator in (box, functools.partial(fn.gaussian_blur, sigma=1)):
        assert_same(run(operator, CLIP, layout="THWC"), frame_by_frame(operator))


@pytest.mark.parametrize(
    ("operator", "arguments"),
    [
        (fn.flip, {"depthwise": 1}),
        (fn.resize, {"resize_z": 2}),
        (fn.resize, {"size": [2, 2, 2]}),
        (fn.random_resized_crop, {"size": [2, 2, 2]}),
        (fn.rotate, {"axis": [1, 0, 0], "angle": 9}),
        (fn.warp_affine, {"matrix": [1] * 12}),
    ],
)
def test_a_depth_is_refused_for_what_is_no_volume(operator, arguments):
    name = next(iter(arguments))
    with pytest.raises(feedline.Error, match=f"{name}.*without a layout is taken as FHWC.*DHWC"):
        run(operator, CLIP, **arguments)
    with pytest.raises(feedline.Error, match=f"{name}.*the input's layout is THWC"):
        run(operator, CLIP, layout="THWC", **arguments)


def test_a_drawn_depthwise_flip_is_refused_for_an_image():
    with pytest.raises(feedline.Error, match=r"depthwise.*taken as HWC"):
        run(lambda x: fn.flip(x, depthwise=fn.random.coin_flip()), CLIP[0])


@pytest.mark.parametrize("layout", [None, "THWC", "SHWC"])
@pytest.mark.parametrize(
    ("operator", "arguments"),
    [
        (fn.resize, {"resize_shorter": 3}),
        (fn.random_resized_crop, {"size": [2, 3, 4], "seed": 1}),
        (fn.flip, {"depthwise": 1}),
        (fn.crop, {"crop": [2, 3, 4]}),
        (fn.rotate, {"angle": 30, "axis": [1, 0, 0]}),
        (fn.warp_affine, {"matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 1]}),
        (fn.equalize, {}),
        (fn.hue, {"hue": 30}),
    ],
)
def test_version_1_keeps_volumes_and_their_layouts(operator, arguments, layout):
    array, carried = result(as_version_1(pipeline(operator, CLIP, layout, **arguments)))
    assert_same(array, run(operator, CLIP, layout="DHWC", **arguments))
    assert carried == (layout or "")


def test_version_1_blurs_along_time_and_ignores_the_depth_of_an_image():
    blurred, _ = result(as_version_1(pipeline(fn.gaussian_blur, CLIP, "THWC", sigma=1)))
    assert_same(blurred, run(fn.gaussian_blur, CLIP, layout="DHWC", sigma=1))
    flipped, layout = result(as_version_1(pipeline(fn.flip, CLIP[0], depthwise=1)))
    assert_same(flipped, CLIP[0, :, ::-1])
    assert layout == ""
