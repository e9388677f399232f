"""The steps of scripts/accuracy, each of which runs in its own library's interpreter."""

import importlib
import sys
from pathlib import Path

import loaders
import numpy as np

MOST_MEAN_ERROR = 0.5  # Levels of 255, against DALI.
MOST_POINTS = 1.0  # Of top-1 accuracy, against torchvision's preprocessing.


def preprocess(library, root, entries, scratch):
    module = importlib.import_module(library)

    @module.pipeline_def(batch_size=1, num_threads=1, device_id=None)
    def define():
        return loaders.define(module, root, "validate", "cpu", files=[n for n, _ in entries])

    pipe = define()
    np.save(scratch / f"{library}.npy", np.stack([pipe.run()[0].at(0).copy() for _ in entries]))


def compare(root, entries, scratch):
    import timm
    import torch
    from PIL import Image
    from torchvision import transforms

    ours, dali = (np.load(scratch / f"{name}.npy") for name in ("feedline", "nvidia.dali"))
    error = np.abs(ours - dali) * np.reshape(loaders.STD, (3, 1, 1))
    print(f"against DALI: {error.mean():.3f} levels on average, {error.max():.0f} at most")

    standard = transforms.Compose(
        [
            transforms.Resize(256),
            transforms.CenterCrop(224),
            transforms.ToTensor(),
            transforms.Normalize(np.divide(loaders.MEAN, 255), np.divide(loaders.STD, 255)),
        ]
    )
    reference = np.stack([standard(Image.open(Path(root, n)).convert("RGB")) for n, _ in entries])
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    scores = {}
    for name, images in (("Feedline", ours), ("DALI", dali), ("torchvision", reference)):
        with torch.no_grad():
            guesses = torch.cat([model(part).argmax(1) for part in torch.tensor(images).split(50)])
        right = int(np.sum(guesses.numpy() == [int(label) for _, label in entries]))
        scores[name] = 100 * right / len(entries)
        print(f"top-1 with {name}: {scores[name]:.1f}% of {len(entries)}")
    gap = abs(scores["Feedline"] - scores["torchvision"])
    sys.exit(0 if error.mean() <= MOST_MEAN_ERROR and gap <= MOST_POINTS else "target missed")


def main():
    step, root, listing, scratch = sys.argv[1:]
    entries = [line.rsplit(maxsplit=1) for line in Path(listing).read_text().splitlines() if line]
    if step == "compare":
        compare(root, entries, Path(scratch))
    else:
        preprocess(step, root, entries, Path(scratch))


if __name__ == "__main__":
    main()
