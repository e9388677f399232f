"""Trains a small classifier on several ranks, with a checkpoint that resumes in mid-epoch.

    torchrun --standalone --nproc-per-node 2 examples/torchrun_train.py IMAGE_FOLDER

The losses are the same if the daemon is killed on the way, or the job is stopped and started again.
"""

import argparse
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

from feedline import DataNode, fn, pipeline_def
from feedline.plugin.pytorch import Loader


@pipeline_def(seed=1, shard_from_env=True)
def pictures(root: str) -> tuple[DataNode, DataNode]:
    jpegs, labels = fn.readers.file(file_root=root, random_shuffle=True, shuffle_seed=1)
    images = fn.decoders.image_random_crop(jpegs, random_area=[0.3, 1.0])
    images = fn.resize(images, size=[64, 64])
    images = fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), mean=128, std=64)
    return images, labels


def classifier(classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 16, 5, stride=2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, classes),
    )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="a folder with a folder of images for each class")
    parser.add_argument("--batch-size", type=int, default=16, help="on each rank")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--checkpoint", type=Path, help="read at the start, written at the end")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    pipe = pictures(options.root, batch_size=options.batch_size)
    classes = max(len(pipe.class_map()), 1)
    model = nn.parallel.DistributedDataParallel(classifier(classes))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    loader = Loader(pipe)

    step = 0
    if options.checkpoint and options.checkpoint.exists():
        saved = torch.load(options.checkpoint)
        model.load_state_dict(saved["model"])
        loader.load_state_dict(saved["data"])
        step = saved["step"]

    while step < options.steps:
        for images, labels in loader:
            loss = nn.functional.cross_entropy(model(images), labels[:, 0].long())
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            step += 1
            total = loss.detach()
            dist.all_reduce(total)
            if dist.get_rank() == 0:
                print(f"step {step} loss {total.item() / dist.get_world_size()!r}", flush=True)
            if step == options.steps:
                break

    if options.checkpoint and dist.get_rank() == 0:
        saved = {"model": model.state_dict(), "data": loader.state_dict(), "step": step}
        torch.save(saved, options.checkpoint)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
