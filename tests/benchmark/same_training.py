"""Trains one small model with either DataLoader, from several seeds, and compares the accuracies.

The folder holds train/ and val/, with a folder of images for each class. Both models are scored on
images that PyTorch has prepared, so a difference in Feedline's pixels would count against it.
"""

import argparse
import statistics
import sys
from pathlib import Path

import torch
from torch import nn
from torchvision import datasets
from torchvision.transforms import v2

import feedline.torch

LOADERS = {"Feedline": feedline.torch.DataLoader, "PyTorch": torch.utils.data.DataLoader}
# Equal means differ by more than so many standard errors about once in fifty comparisons.
MOST_STANDARD_ERRORS = 3


def images(folder, *steps):
    floats = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.25])]
    return datasets.ImageFolder(folder, v2.Compose([*steps, *floats]))


def new_model(classes):
    def block(inputs, outputs):
        return nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()

    layers = [*block(3, 16), *block(16, 32), *block(32, 64)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(256, classes))


def accuracy(loader_class, seed, validation, options):
    torch.manual_seed(seed)
    crop = v2.RandomResizedCrop(options.size, scale=(0.5, 1))
    dataset = images(options.folder / "train", crop, v2.TrivialAugmentWide())
    loader = loader_class(dataset, 64, shuffle=True, drop_last=True, num_workers=2)
    model = new_model(len(dataset.classes))
    optimizer = torch.optim.AdamW(model.parameters())
    steps = options.epochs * len(loader)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    for _ in range(options.epochs):
        for batch, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch), labels).backward()
            optimizer.step()
            schedule.step()
    with torch.no_grad():
        hits = torch.cat([model.eval()(batch).argmax(1) == labels for batch, labels in validation])
    return 100 * hits.float().mean().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--seeds", type=int, choices=range(2, 100), default=5, metavar="N")
    options = parser.parse_args()
    torch.set_num_threads(1)
    held_out = images(options.folder / "val", v2.Resize(options.size), v2.CenterCrop(options.size))
    validation = list(torch.utils.data.DataLoader(held_out, 256))
    means, variance = [], 0
    for name, loader_class in LOADERS.items():
        scores = [
            accuracy(loader_class, seed, validation, options) for seed in range(options.seeds)
        ]
        means.append(statistics.mean(scores))
        variance += statistics.variance(scores) / len(scores)
        print(f"{name}: {means[-1]:.2f}% in the mean of", *(f"{score:.2f}" for score in scores))
    gap, error = means[0] - means[1], variance**0.5
    print(f"the difference is {gap:+.2f} points, with a standard error of {error:.2f}")
    sys.exit(0 if abs(gap) <= MOST_STANDARD_ERRORS * error else "the accuracies differ")


if __name__ == "__main__":
    main()
