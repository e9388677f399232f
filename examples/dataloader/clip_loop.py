"""Trains a small image and text model as CLIP is trained, from a Dataset with a tokenizer.

    python clip_loop.py IMAGE_FOLDER

Each image's caption is made from the name of its folder.
"""

import argparse
from pathlib import Path
from typing import Any

import tokenizers
import torch
from PIL import Image
from torch import nn
from torch.nn.functional import cross_entropy, normalize
from torchvision.transforms import v2

from feedline.torch import DataLoader  # This was: from torch.utils.data import DataLoader

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--size", type=int, default=224)
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--epochs", type=int, default=2)
options = parser.parse_args()


class Captions(torch.utils.data.Dataset[Any]):
    def __init__(self, folder: Path) -> None:
        self.paths = sorted(folder.glob("*/*"))
        self.captions = [f"a photo of {path.parent.name}" for path in self.paths]
        words = sorted({word for caption in self.captions for word in caption.split()})
        vocabulary = {word: number for number, word in enumerate(["[PAD]", *words])}
        self.tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[PAD]"))
        self.tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
        self.tokenizer.enable_padding(length=16)
        self.tokenizer.enable_truncation(16)
        crop = v2.RandomResizedCrop(options.size, scale=(0.9, 1.0))
        self.transform = v2.Compose([crop, v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> dict[str, Any]:
        with Image.open(self.paths[index]) as image:
            pixels = self.transform(image.convert("RGB"))
        tokens = torch.tensor(self.tokenizer.encode(self.captions[index]).ids)
        return {"image": pixels, "tokens": tokens, "caption": self.captions[index]}


dataset = Captions(options.folder)
loader = DataLoader(dataset, options.batch_size, shuffle=True, drop_last=True, num_workers=2)
see = nn.Sequential(nn.Conv2d(3, 32, 8, 8), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
read = nn.EmbeddingBag(dataset.tokenizer.get_vocab_size(), 32, padding_idx=0)
optimizer = torch.optim.AdamW([*see.parameters(), *read.parameters()])
for epoch in range(options.epochs):
    for batch in loader:
        images = normalize(see(batch["image"]))
        texts = normalize(read(batch["tokens"]))
        scores, pairs = 10 * images @ texts.T, torch.arange(len(images))
        loss = cross_entropy(scores, pairs) + cross_entropy(scores.T, pairs)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
    print(f"epoch {epoch}: {len(loader)} steps of {len(batch['caption'])} captions")
