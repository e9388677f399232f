"""Cuts nnU-Net's patches from 3D scans, favouring objects, then zooms, flips and disturbs them."""

import argparse

from feedline import fn, math, pipeline_def, types
from feedline.data_node import DataNode


def sometimes() -> DataNode:
    return fn.random.coin_flip(probability=0.15, dtype=types.BOOL)


def read(root: str, pattern: str, name: str) -> DataNode:
    array = fn.readers.numpy(
        file_root=root, file_filter=pattern, shuffle_after_epoch=True, seed=7, name=name
    )
    return fn.reshape(array, layout="CDHW")


def disturb(scan: DataNode) -> DataNode:
    """Applies noise, a blur, a gain and a change of contrast, each to 15% of the samples."""
    if sometimes():
        scan = scan + fn.random.normal(scan, stddev=fn.random.uniform(range=[0.0, 0.33]))
    if sometimes():
        scan = fn.gaussian_blur(scan, sigma=fn.random.uniform(range=[0.5, 1.5]))
    if sometimes():
        scan = scan * fn.random.uniform(range=[0.7, 1.3])
    if sometimes():
        stretched = scan * fn.random.uniform(range=[0.65, 1.5])
        scan = math.clamp(stretched, fn.reductions.min(scan), fn.reductions.max(scan))
    return scan


@pipeline_def(batch_size=2, seed=1, enable_conditionals=True)
def patches(root: str, device: str = "cpu", side: int = 128) -> tuple[DataNode, DataNode]:
    """Reads the scans NAME_x.npy, of floats, and their labels NAME_y.npy, of one channel."""
    scan, labels = read(root, "*_x.npy", "Reader"), read(root, "*_y.npy", "Labels")
    start, end = fn.segmentation.random_object_bbox(
        labels, format="start_end", foreground_prob=0.4, k_largest=2, cache_objects=True
    )
    anchor = fn.roi_random_crop(labels, roi_start=start, roi_end=end, crop_shape=[1, *[side] * 3])
    anchor = fn.cast(anchor[1:], dtype=types.INT32)
    scan = fn.slice(scan, start=anchor, shape=[side] * 3, axis_names="DHW")
    labels = fn.slice(labels, start=anchor, shape=[side] * 3, axis_names="DHW")
    if device == "gpu":
        scan, labels = scan.gpu(), labels.gpu()

    if sometimes():
        inner = fn.random.uniform(range=[0.7, 1.0]) * side
        scan = fn.crop(scan, crop_d=inner, crop_h=inner, crop_w=inner)
        labels = fn.crop(labels, crop_d=inner, crop_h=inner, crop_w=inner)
        scan = fn.resize(scan, size=[side] * 3, interp_type=types.INTERP_CUBIC)
        labels = fn.resize(labels, size=[side] * 3, interp_type=types.INTERP_NN)
    x, y, z = fn.random.coin_flip(), fn.random.coin_flip(), fn.random.coin_flip()
    scan = fn.flip(scan, horizontal=x, vertical=y, depthwise=z)
    return disturb(scan), fn.flip(labels, horizontal=x, vertical=y, depthwise=z)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--side", type=int, default=128)
    for scans, labels in patches(**vars(parser.parse_args())):
        print(scans.shape()[0], labels.shape()[0])


if __name__ == "__main__":
    main()
