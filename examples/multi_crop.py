"""Makes DINO's views of each image, two large crops and six small ones, with one decoding."""

import argparse

from feedline import fn, pipeline_def, types
from feedline.data_node import DataNode


def chance(probability: float) -> DataNode:
    return fn.random.coin_flip(probability=probability, dtype=types.BOOL)


def around(middle: float, spread: float) -> DataNode:
    return fn.random.uniform(range=[middle - spread, middle + spread])


def view(image: DataNode, size: int, area: list[float], blur: float, solarize: float) -> DataNode:
    """Returns one random view. `blur` and `solarize` are the probabilities of those two steps."""
    image = fn.random_resized_crop(
        image, size=[size, size], random_area=area, interp_type=types.INTERP_CUBIC
    )
    if chance(0.8):
        image = fn.color_twist(
            image,
            brightness=around(1, 0.4),
            contrast=around(1, 0.4),
            saturation=around(1, 0.2),
            hue=around(0, 36),
        )
    if chance(0.2):
        grey = fn.color_space_conversion(image, image_type=types.RGB, output_type=types.GRAY)
        image = fn.cat(grey, grey, grey, axis=2)
    if chance(blur):
        image = fn.gaussian_blur(image, window_size=[23, 23], sigma=around(1.05, 0.95))
    if solarize > 0 and chance(solarize):
        is_dark = image < 128
        image = is_dark * image + (is_dark ^ True) * (types.Constant(255, types.UINT8) - image)
    return fn.crop_mirror_normalize(
        image,
        mirror=fn.random.coin_flip(),
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
    )


@pipeline_def(batch_size=16, seed=1, enable_conditionals=True)
def views(root: str, device: str = "cpu") -> tuple[DataNode, DataNode]:
    jpegs, _ = fn.readers.file(file_root=root, random_shuffle=True, name="Reader")
    image = fn.decoders.image(jpegs, device=device)
    large = [view(image, 224, [0.4, 1.0], *odds) for odds in ((1.0, 0.0), (0.1, 0.2))]
    small = [view(image, 96, [0.05, 0.4], 0.5, 0.0) for _ in range(6)]
    return fn.stack(*large), fn.stack(*small)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("--device", choices=["cpu", "mixed"], default="cpu")
    options = parser.parse_args()
    for large, small in views(options.root, options.device):
        print(large.as_cpu().as_array().shape, small.as_cpu().as_array().shape)


if __name__ == "__main__":
    main()
