"""Augments images and their boxes with Albumentations, and collates them as detectors take them.

    python albumentations_boxes.py IMAGE_FOLDER

So that no annotations are needed, a white rectangle is drawn on each image, and its box follows it.
"""

import argparse
import os
from pathlib import Path
from typing import Any

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Otherwise importing it asks a server for news.

import albumentations
import numpy as np
import torch
from albumentations.pytorch import ToTensorV2
from PIL import Image

from feedline.torch import DataLoader  # This was: from torch.utils.data import DataLoader

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--size", type=int, default=224)
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--epochs", type=int, default=2)
options = parser.parse_args()

augment = albumentations.Compose(
    [
        albumentations.RandomSizedBBoxSafeCrop(options.size, options.size),
        albumentations.HorizontalFlip(),
        ToTensorV2(),
    ],
    bbox_params=albumentations.BboxParams("pascal_voc", label_fields=["labels"]),
)


class Rectangles(torch.utils.data.Dataset[Any]):
    def __init__(self, folder: Path) -> None:
        self.paths = sorted(folder.glob("*/*"))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        with Image.open(self.paths[index]) as opened:
            image = np.array(opened.convert("RGB")) // 2
        height, width, _ = image.shape
        left, top, right, bottom = width // 5, height // 4, width // 2, 2 * height // 3
        image[top:bottom, left:right] = 255
        result = augment(image=image, bboxes=[[left, top, right, bottom]], labels=[1])
        target = {"boxes": torch.tensor(result["bboxes"]), "labels": torch.tensor(result["labels"])}
        return result["image"], target


loader = DataLoader(
    Rectangles(options.folder),
    options.batch_size,
    shuffle=True,
    num_workers=2,
    collate_fn=lambda samples: tuple(zip(*samples, strict=True)),
)
for epoch in range(options.epochs):
    fitting = 0
    for images, targets in loader:
        for image, target in zip(images, targets, strict=True):
            left, top, right, bottom = target["boxes"][0].round().int().tolist()
            fitting += bool(image[:, top + 2 : bottom - 2, left + 2 : right - 2].min() > 200)
    print(f"epoch {epoch}: {fitting} boxes lie on their rectangles")
