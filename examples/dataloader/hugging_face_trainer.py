"""Trains a small vision transformer under the Hugging Face Trainer.

    python hugging_face_trainer.py IMAGE_FOLDER

The Trainer builds its own loader unless `get_train_dataloader` is overridden, as it is here.
"""

import argparse
import tempfile
from typing import Any

import torch
import transformers
from torchvision import datasets, transforms

from feedline.torch import DataLoader  # This was: from torch.utils.data import DataLoader

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("--size", type=int, default=224)
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--epochs", type=int, default=2)
options = parser.parse_args()

steps = [
    transforms.RandomResizedCrop(options.size),
    transforms.RandAugment(),
    transforms.ToTensor(),
    transforms.Normalize(0.5, 0.5),
]
dataset = datasets.ImageFolder(options.folder, transforms.Compose(steps))


def collate(samples: list[tuple[torch.Tensor, int]]) -> dict[str, torch.Tensor]:
    images, labels = zip(*samples, strict=True)
    return {"pixel_values": torch.stack(images), "labels": torch.tensor(labels)}


class Trainer(transformers.Trainer):  # type: ignore[misc]
    def get_train_dataloader(self) -> Any:
        loader = DataLoader(
            dataset, options.batch_size, shuffle=True, num_workers=2, collate_fn=collate
        )
        return self.accelerator.prepare(loader)


configuration = transformers.ViTConfig(
    image_size=options.size,
    num_labels=len(dataset.classes),
    num_hidden_layers=2,
    num_attention_heads=2,
    hidden_size=64,
    intermediate_size=128,
)
with tempfile.TemporaryDirectory() as output:
    arguments = transformers.TrainingArguments(
        output, num_train_epochs=options.epochs, save_strategy="no", report_to=[], disable_tqdm=True
    )
    trainer = Trainer(transformers.ViTForImageClassification(configuration), arguments)
    trainer.remove_callback(transformers.PrinterCallback)
    print(f"{trainer.train().global_step} steps")
