"""The operators whose results are fixed, on photographs and speech."""

import importlib
import itertools
from pathlib import Path

import numpy as np
from cases import case, photo_files, photos, read


def volumes(lib):
    """DHWC, with a depth of 9."""
    image, x = photos(lib)
    planes = [image[7 * i : 7 * i + 60, 5 * i : 5 * i + 83] for i in range(9)]
    return lib.fn.stack(*planes, axis_name="D"), x


def number(lib, x, dtype="INT32"):
    return lib.fn.cast(x, dtype=getattr(lib.types, dtype))


@case()
def readers(lib):
    readers, tf = lib.fn.readers, importlib.import_module(f"{lib.__name__}.tfrecord")
    features = {"image": tf.FixedLenFeature((), tf.string, ""), "n": tf.VarLenFeature(tf.int64, 0)}
    records = readers.tfrecord(path="records", index_path="records.idx", features=features)
    return (
        records["image"],
        records["n"],
        *readers.webdataset(
            paths="tar",
            index_paths="tar.idx",
            ext=["jpg", "cls"],
            dtypes=[lib.types.UINT8] * 2,
        ),
        readers.numpy(file_root="."),
    )


@case(1e-6)
def coco(lib):
    common = {"file_root": ".", "annotations_file": "coco.json"}
    return *lib.fn.readers.coco(**common), *lib.fn.readers.coco(ratio=True, ltrb=True, **common)


@case(0.5)
def decoders(lib):
    fn = lib.fn
    encoded, x = read(lib, photo_files())
    corner = fn.stack(x / 3, 0.3 - x / 4)
    return (
        fn.peek_image_shape(encoded),
        fn.image_decoder(encoded, output_type=lib.types.BGR),
        fn.decoders.image_crop(encoded, crop=[51, 72], crop_pos_x=x),
        fn.decoders.image_slice(encoded, corner, corner / 2 + 0.37),
        fn.decoders.image_slice(encoded, start=[9, 21], end=[40, 100], axis_names="HW"),
        fn.decoders.image_slice(encoded, rel_start=x[lib.newaxis] / 2, rel_shape=[0.4], axes=[0]),
    )


@case(0.5)
def experimental_decoders(lib):
    turned = sorted(Path().glob("turned*.jpg"))
    encoded, _ = read(lib, (turned * 2)[:6])
    experimental = lib.fn.experimental
    return experimental.decoders.image(encoded), experimental.peek_image_shape(encoded)


@case()
def reshaping(lib):
    fn = lib.fn
    image, x = photos(lib)
    wide = fn.expand_dims(image, axes=[0, 3], new_axis_names="FN")
    return (
        fn.reshape(image, shape=[-1, 3]),
        fn.reshape(image, rel_shape=[1, 3]),
        fn.reshape(image, src_dims=[1, 0, 2], layout="WHC"),
        fn.reshape(image, number(lib, image.shape()[::-1])),
        wide,
        fn.squeeze(wide, axis_names="N"),
        fn.squeeze(wide, axes=[0, 3]),
        fn.transpose(image, perm=[2, 0, 1]),
        fn.transpose(volumes(lib)[0], perm=[3, 1, 0, 2]),
        fn.copy(image),
        fn.shapes(image, dtype=lib.types.FLOAT),
        fn.cast_like(image * x * 1.7, image),
    )


@case()
def slices(lib):
    fn = lib.fn
    image, x = photos(lib)
    volume, _ = volumes(lib)
    corner = fn.stack(x / 3, 0.3 - x / 4)
    pad = {"out_of_bounds_policy": "pad", "fill_values": [1, 2, 3]}
    return (
        fn.slice(image, corner, corner + 0.21),
        fn.slice(
            image, corner * 99, corner * 70 + 9, normalized_anchor=False, normalized_shape=False
        ),
        fn.slice(image, number(lib, x * 30), number(lib, x * 9 + 1), axes=[0]),
        fn.slice(image, start=[-9, 30], end=[20, 900], axis_names="HW", **pad),
        fn.slice(
            image, rel_start=[-0.2], rel_end=[0.6], axes=[1], out_of_bounds_policy="trim_to_shape"
        ),
        fn.slice(image, start=[1], shape=[2], axes=[-1], dtype=lib.types.FLOAT),
        fn.slice(volume, start=[-1, 3, 70], shape=[5, 9, 20], axis_names="DHW", **pad),
    )


@case()
def padding_and_erasing(lib):
    fn = lib.fn
    image, x = photos(lib)
    corners = fn.stack(x / 3, 0.3 - x / 4, x * 0.9, 1 - x)
    return (
        fn.pad(image),
        fn.pad(image, axis_names="HW", align=[16, 7], fill_value=9),
        fn.pad(image, axes=[1, 2], shape=[1, 4], align=[32, 1]),
        fn.erase(image, anchor=[10, 20], shape=[30, 900], axis_names="HW", fill_value=[1, 2, 3]),
        fn.erase(image, anchor=corners, shape=corners / 3 + 0.1, axis_names="WH", normalized=True),
        fn.erase(image, anchor=corners * 77, shape=corners * 51, axes=[0], centered_anchor=True),
        fn.erase(volumes(lib)[0], anchor=[2, 9, 9], shape=[3, 20, 30], axis_names="DHW"),
    )


@case()
def labels_and_tables(lib):
    fn = lib.fn
    image, x = photos(lib)
    label = number(lib, x * 5)
    keys = list(range(0, 250, 3))
    return (
        fn.one_hot(label, num_classes=7),
        fn.one_hot(label[lib.newaxis], num_classes=9, on_value=0.9, off_value=0.01),
        fn.one_hot(image[:9, :7, 0] & 3, num_classes=4, axis=0, dtype=lib.types.UINT8),
        fn.lookup_table(image, keys=keys, values=[k**0.5 for k in keys], default_value=-1),
        fn.lookup_table(label, keys=[1, 4], values=[7, 200], dtype=lib.types.UINT8),
        fn.permute_batch(image, indices=[3, 3, 0, 5, 1, 2]),
        fn.permute_batch(image, indices=5 - label),
    )


@case(1e-3)
def reductions(lib):
    image, _ = photos(lib)
    unit, r = image / 255, lib.fn.reductions
    choices = [{}, {"axes": [2]}, {"axis_names": "HW", "keep_dims": True}, {"axes": [0, 2]}]
    outputs = []
    for axes in choices:
        mean = r.mean(unit, **axes)
        outputs += [r.min(image, **axes), r.max(unit, **axes), r.sum(image, **axes), mean]
        outputs += [r.mean(image, **axes), r.mean_square(unit, **axes), r.rms(unit, **axes)]
        outputs += [r.variance(unit, mean, **axes), r.std_dev(unit, mean, ddof=1, **axes)]
    return tuple(outputs)


@case(1e-3)
def normalize(lib):
    image, x = photos(lib)
    fn, normalize = lib.fn, lib.fn.normalize
    mean = fn.reductions.mean(image, axis_names="HW", keep_dims=True)
    return (
        normalize(image),
        normalize(image, axis_names="HW", ddof=1, epsilon=0.5),
        normalize(image / 255, axes=[1], scale=2, shift=0.1, epsilon=1e-3),
        normalize(image, mean=100.0, stddev=fn.reshape(x * 50 + 9, shape=[1, 1, 1])),
        normalize(image, mean=mean),
        normalize(image, scale=64, shift=128, dtype=lib.types.UINT8),
    )


@case(1e-3)
def transforms(lib):
    t, fn = lib.fn.transforms, lib.fn
    _, x = photos(lib)
    turn = t.rotation(angle=x * 200, center=[3, 4])
    move = t.translation(offset=fn.stack(x, -2 * x))
    return (
        t.scale(turn, scale=[2, 0.5], center=[1, 2]),
        t.shear(move, shear=[0.3, -0.1], reverse_order=True),
        t.shear(angles=[10, 20], center=[5, 5]),
        t.shear(shear=[0.1, 0.2, 0.3, 0.4, 0.5, 0.6]),
        t.crop(from_start=[1, 9], from_end=[5, 2], to_end=[8, 8]),
        t.crop(from_start=[1, 9], from_end=[5, 2], absolute=True),
        t.rotation(angle=x * 99, axis=[1, 2, 3], center=[1, 0, 2]),
        t.scale(scale=[3], ndim=3),
        t.combine(turn, move, turn),
        t.combine(turn, move, reverse_order=True),
    )


@case(0.5)
def warps(lib):
    fn, nearest = lib.fn, lib.types.INTERP_NN
    image, x = photos(lib)
    volume, _ = volumes(lib)
    matrix = fn.transforms.rotation(fn.transforms.scale(scale=[1.21, 0.83]), angle=x * 40 - 11)
    solid = fn.transforms.rotation(angle=x * 40 + 3, axis=[1, 2, 3], center=[40, 30, 4])
    return (
        fn.warp_affine(image, matrix),
        fn.warp_affine(image, matrix=matrix, fill_value=128, inverse_map=False, size=[99, 120]),
        fn.warp_affine(image, matrix=[0.913, 0.1, 5, -0.207, 1.1, 3], interp_type=nearest),
        fn.warp_affine(image, matrix, dtype=lib.types.FLOAT, fill_value=3),
        fn.warp_affine(volume, solid, fill_value=0),
        *(fn.rotate(image, angle=x * 225 + start, fill_value=7) for start in (0, 1.3, -200)),
        fn.rotate(image, angle=x * 50, keep_size=True, interp_type=nearest),
        fn.rotate(image, angle=33, size=[50, 81]),
        fn.rotate(volume, angle=x * 170, axis=[1, 2, 3], fill_value=0),
    )


@case()
def fill_beyond_the_input_type(lib):
    return lib.fn.rotate(photos(lib)[0], angle=30, dtype=lib.types.FLOAT, fill_value=-1)[0, 0]


@case(0.5)
def filters(lib):
    fn = lib.fn
    image, x = photos(lib)
    random = np.random.default_rng(0)
    kernel = random.uniform(-0.1, 0.24, (3, 5)).astype(np.float32)
    kernel = lib.types.Constant(kernel) * (x / 5 + 0.9)
    borders = ["reflect_101", "reflect_1001", "wrap", "clamp", "constant"]
    return (
        *(fn.experimental.filter(image[:20, :9], kernel, border=border) for border in borders),
        fn.experimental.filter(image, kernel, anchor=[0, 4], dtype=lib.types.FLOAT),
        fn.experimental.filter(image, kernel, mode="valid"),
        fn.experimental.equalize(image),
        fn.experimental.equalize(image[:, :, 0] // np.uint8(9)),
        fn.gaussian_blur(fn.transpose(volumes(lib)[0], perm=[3, 0, 1, 2]), sigma=x + 0.5),
    )


@case(0.5)
def volumes_and_sequences(lib):
    fn, types = lib.fn, lib.types
    volume, x = volumes(lib)
    planar = fn.transpose(volume, perm=[3, 0, 1, 2])
    frames = fn.reshape(volume, layout="FHWC")
    flag = number(lib, x)
    return (
        fn.crop(volume, crop=[4, 30, 31], crop_pos_z=x, crop_pos_x=0.2),
        fn.crop(planar, crop_d=x * 7 + 5, crop_h=20, crop_w=99, out_of_bounds_policy="pad"),
        fn.crop(frames, crop=[30, 31]),
        fn.flip(volume, horizontal=flag, vertical=1 - flag, depthwise=1),
        fn.flip(planar, horizontal=0, depthwise=flag),
        fn.flip(frames, vertical=1),
        fn.resize(volume, size=[13, 31, 100]),
        fn.resize(planar, size=[5, 71, 40], interp_type=types.INTERP_CUBIC),
        fn.resize(planar, size=[13, 77, 101], interp_type=types.INTERP_NN),
        fn.resize(volume, resize_x=x * 50 + 20, dtype=types.FLOAT),
        fn.resize(frames, resize_shorter=33),
    )


def boxes(lib):
    common = {"file_root": ".", "annotations_file": "coco.json"}
    return lib.fn.readers.coco(ratio=True, ltrb=True, **common)[1:]


@case(1e-5)
def box_logic(lib):
    fn = lib.fn
    found, labels = boxes(lib)
    places = itertools.product(np.linspace(0, 0.6, 9), np.linspace(0, 0.6, 8), (0.1, 0.25, 0.4))
    anchors = [float(v) for x, y, side in places for v in (x, y, x + side, y + side * 0.9)]
    offsets = {
        "offset": True,
        "means": [0.1, 0, 0, 0.2],
        "stds": [0.1, 0.1, 0.2, 0.2],
        "scale": 300,
    }
    return (
        fn.bb_flip(found, ltrb=True),
        fn.bb_flip(found / 2, horizontal=labels[0] & 1, vertical=1),
        *fn.box_encoder(found, labels, anchors=anchors),
        *fn.box_encoder(found, labels, anchors=anchors, criteria=0.3, **offsets),
    )


def sounds(lib):
    return read(lib, sorted(Path().glob("sound*")))


@case(1e-3)
def audio_decoding(lib):
    encoded, x = sounds(lib)
    decode, types = lib.fn.decoders.audio, lib.types
    return (
        *decode(encoded),
        decode(encoded, downmix=True, dtype=types.INT16)[0] / 32767,
        decode(encoded, dtype=types.INT32)[0] / 2.0**31,
        *decode(encoded, downmix=True, sample_rate=13600 + x * 4800),
        decode(encoded, sample_rate=44100, quality=90)[0],
    )


@case(1e-3)
def audio_at_a_far_lower_rate(lib):
    return lib.fn.decoders.audio(sounds(lib)[0], sample_rate=2000)[0]


@case(1e-3)
def audio_features(lib):
    fn = lib.fn
    encoded, x = sounds(lib)
    sound, _ = fn.decoders.audio(encoded, downmix=True)
    power = fn.spectrogram(sound, nfft=512, window_length=320, window_step=160)
    by_time = fn.spectrogram(sound, window_length=400, layout="tf", power=1, reflect_padding=False)
    mel = fn.mel_filter_bank(power, sample_rate=16000, nfilter=80)
    htk = {"mel_formula": "htk", "normalize": False, "freq_low": 100, "freq_high": 7000}
    borders = ("zero", "clamp", "reflect")
    return (
        # In seconds. DALI's running sum is in float32, which can move an end by some samples.
        *(place / 16000 for place in fn.nonsilent_region(sound)),
        *fn.nonsilent_region(sound, cutoff_db=-30, window_length=512, reference_power=0.01),
        *(fn.preemphasis_filter(sound[20000:20009], preemph_coeff=x, border=b) for b in borders),
        power,
        by_time,
        fn.spectrogram(sound, window_length=5, window_fn=[1, 2, 3, 2, 0], center_windows=False),
        mel,
        fn.mel_filter_bank(by_time, sample_rate=16000, nfilter=23, **htk),
        fn.to_decibels(mel, cutoff_db=-80) / 80,
        fn.to_decibels(by_time, multiplier=20, reference=2, cutoff_db=-60) / 60,
    )


@case(0.5)
def augmentations(lib):
    a = importlib.import_module(f"{lib.__name__}.auto_aug.augmentations")
    core = importlib.import_module(f"{lib.__name__}.auto_aug.core")
    image, x = photos(lib)
    size = number(lib, x * 10)
    chosen = core.signed_bin(size, random_sign=(size // 2) & 1)
    names = "shear_x shear_y translate_x translate_y translate_x_no_shape translate_y_no_shape "
    names += "rotate brightness contrast color sharpness posterize solarize solarize_add invert "
    names += "equalize auto_contrast identity"
    options = {"magnitude_bin": chosen, "num_magnitude_bins": 12, "shape": image.shape()}
    return tuple(getattr(a, name)(image, **options) for name in names.split())


@case()
def fed_data(lib):
    batch = [np.arange(3 * n, dtype=np.int16).reshape(n, 3) for n in range(6)]
    return lib.fn.external_source(lambda: batch) * 2
