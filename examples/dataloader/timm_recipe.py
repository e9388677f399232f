"""Trains a timm model with timm's own dataset, recipe, collation and Mixup.

python timm_recipe.py IMAGE_FOLDER
"""

import argparse

import timm
import torch
from timm.data import FastCollateMixup, create_dataset, create_transform
from timm.data.loader import PrefetchLoader
from timm.loss import SoftTargetCrossEntropy
from timm.optim import create_optimizer_v2

from feedline.torch import DataLoader  # This was: from torch.utils.data import DataLoader

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("--model", default="resnet18")
parser.add_argument("--size", type=int, default=224)
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--epochs", type=int, default=2)
options = parser.parse_args()

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
dataset = create_dataset("", options.folder)
dataset.transform = create_transform(
    options.size,
    is_training=True,
    auto_augment="rand-m9-mstd0.5-inc1",
    interpolation="bicubic",
    use_prefetcher=True,
)
classes = len(dataset.reader.class_to_idx)
loader = DataLoader(
    dataset,
    options.batch_size,
    shuffle=True,
    drop_last=True,
    num_workers=2,
    collate_fn=FastCollateMixup(mixup_alpha=0.2, cutmix_alpha=1.0, num_classes=classes),
)
# The prefetcher normalises the batches on the device, and erases parts of them there.
batches = PrefetchLoader(loader, device=device, re_prob=0.25, re_mode="pixel")

model = timm.create_model(options.model, num_classes=classes).to(device)
optimizer = create_optimizer_v2(model, "adamw", lr=1e-3)
criterion = SoftTargetCrossEntropy()
for epoch in range(options.epochs):
    for images, targets in batches:
        loss = criterion(model(images), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}: {len(batches)} steps of {list(images.shape)} and {list(targets.shape)}")
