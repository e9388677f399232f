"""Preprocessing for a model server: encoded images arrive in requests of any size."""

import argparse
from pathlib import Path

import numpy as np

from feedline import Pipeline, fn, pipeline_def, types
from feedline.data_node import DataNode

LARGEST_REQUEST = 8


@pipeline_def(batch_size=LARGEST_REQUEST)
def preprocessing() -> DataNode:
    encoded = fn.external_source(name="DALI_INPUT_0", dtype=types.UINT8)
    image = fn.resize(fn.decoders.image(encoded), resize_shorter=256)
    return fn.crop_mirror_normalize(
        image, crop=[224, 224], mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--graph", type=Path, help="what DALI or Feedline has serialized")
    options = parser.parse_args()
    graph = options.graph.read_bytes() if options.graph else preprocessing().serialize()
    pipe = Pipeline.deserialize(graph, batch_size=LARGEST_REQUEST)

    waiting = sorted(options.root.rglob("*.jpg"))
    random = np.random.default_rng(0)
    while waiting:
        size = random.integers(LARGEST_REQUEST) + 1
        request, waiting = waiting[:size], waiting[size:]
        pipe.feed_input("DALI_INPUT_0", [np.fromfile(path, np.uint8) for path in request])
        print(pipe.run()[0].as_cpu().as_array().shape)


if __name__ == "__main__":
    main()
