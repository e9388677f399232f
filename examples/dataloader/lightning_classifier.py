"""Trains and validates a classifier under Lightning, with torchvision's usual transforms.

python lightning_classifier.py IMAGE_FOLDER
"""

import argparse
from typing import Any

import lightning
import torch
from torchvision import datasets, models
from torchvision.transforms import v2

from feedline.torch import DataLoader  # This was: from torch.utils.data import DataLoader

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("--size", type=int, default=224)
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--epochs", type=int, default=2)
options = parser.parse_args()


def images(*geometry: Any) -> Any:
    to_floats = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    normalize = v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    return datasets.ImageFolder(options.folder, v2.Compose([*geometry, *to_floats, normalize]))


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.network = models.shufflenet_v2_x0_5(num_classes=len(images().classes))
        self.validated = 0

    def train_dataloader(self) -> DataLoader[Any]:
        dataset = images(v2.RandomResizedCrop(options.size), v2.RandomHorizontalFlip())
        return DataLoader(dataset, options.batch_size, shuffle=True, drop_last=True, num_workers=2)

    def val_dataloader(self) -> DataLoader[Any]:
        dataset = images(v2.Resize(options.size * 8 // 7), v2.CenterCrop(options.size))
        return DataLoader(dataset, options.batch_size, num_workers=2)

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self.network(batch[0]), batch[1])

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        self.log("accuracy", (self.network(batch[0]).argmax(1) == batch[1]).float().mean())
        self.validated += len(batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters())


trainer = lightning.Trainer(
    max_epochs=options.epochs,
    num_sanity_val_steps=0,
    enable_progress_bar=False,
    enable_model_summary=False,
)
trainer.fit(classifier := Classifier())
print(f"{trainer.global_step} steps, and {classifier.validated} images validated")
