"""One PyTorch program with either DataLoader. See docs/performance.md.

Run as a program, it is one trainer, which prints when its second epoch began and ended.
"""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import time

# Each work has its number of trainers, and how many times PyTorch's rate it should reach.
WORK = {
    "usual": ("ImageFolder with crop, flip and normalise", 1, 4),
    "timm": ("timm's recipe with RandAugment and erasing", 1, 4),
    "python": ("A Dataset that is all Python", 1, 0.95),
    "shared": ("Four trainers that share that Dataset", 4, 3),
}


def dataset_for(work, root, decoder):
    import torch
    from torchvision import datasets, io, transforms
    from torchvision.transforms import v2

    moments = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    if work == "timm":
        from timm.data import create_transform

        recipe = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
        transform = create_transform(224, is_training=True, interpolation="bicubic", **recipe)
        return datasets.ImageFolder(root, transform)
    if decoder == "torchvision":  # This is the quickest way that torchvision's manual gives.
        steps = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
        steps += [v2.ToDtype(torch.float32, scale=True), v2.Normalize(*moments)]
        return datasets.ImageFolder(
            root, v2.Compose(steps), loader=lambda p: io.decode_image(p, "RGB")
        )
    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    steps += [transforms.ToTensor(), transforms.Normalize(*moments)]

    class Own(datasets.ImageFolder):
        """Feedline cannot know what a subclass does, so all of it runs in Python."""

    return (datasets.ImageFolder if work == "usual" else Own)(root, transforms.Compose(steps))


def train(name, work, root, batch_size, workers, decoder):
    if name == "feedline":
        from feedline.torch import DataLoader
    else:
        from torch.utils.data import DataLoader
    sharing = {"share": "benchmark"} if name == "feedline" and work == "shared" else {}
    dataset = dataset_for(work, root, decoder)
    loader = DataLoader(
        dataset, batch_size, shuffle=True, num_workers=workers, persistent_workers=True, **sharing
    )
    times = []
    for _ in range(2):
        print(flush=True)
        input()  # All trainers start each epoch together.
        start = time.time()
        samples = sum(len(images) for images, _ in loader)
        times.append([start, time.time(), samples])
    print(json.dumps(times), flush=True)


def rates(name, work, root, options, settings, scratch):
    """Returns the samples per second of all trainers together, in each epoch."""
    from harness import Daemon

    daemon = Daemon(scratch)
    arguments = json.dumps([name, work, str(root), options.batch_size, *settings.values()])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    env = os.environ | {"FEEDLINE_ADDRESS": daemon.address, "PYTHONWARNINGS": "ignore"}
    command = [sys.executable, __file__, arguments]
    trainers = [subprocess.Popen(command, env=env, **pipes) for _ in range(WORK[work][1])]
    try:
        for _ in range(2):
            for trainer in trainers:
                trainer.stdout.readline()
            for trainer in trainers:
                trainer.stdin.write("\n")
        results = [json.loads(trainer.communicate()[0]) for trainer in trainers]
    finally:
        for trainer in trainers:
            trainer.kill()
        daemon.stop()
    epochs = (zip(*epoch, strict=True) for epoch in zip(*results, strict=True))
    return [sum(samples) / (max(ends) - min(starts)) for starts, ends, samples in epochs]


def choices_for(name, work):
    cores = len(os.sched_getaffinity(0))
    counts = [max(cores // WORK[work][1], 1)]
    if name == "feedline":
        return [{"workers": counts[0], "decoder": "pillow"}]
    counts += [2 * counts[0]]
    decoders = ["pillow", "torchvision"] if work == "usual" else ["pillow"]
    return [{"workers": count, "decoder": decoder} for count in counts for decoder in decoders]


def run(work, options, root, scratch):
    if not importlib.util.find_spec("timm"):
        sys.exit(f"the work torch-{work} needs PyTorch and timm; install the frameworks extra")

    def measure(name, settings):
        return rates(name, work, root, options, settings, scratch)

    # Each of PyTorch's settings gets one run. The best for each decoder then take turns with ours.
    tried = sorted(choices_for("pytorch", work), key=lambda choice: measure("pytorch", choice)[1])
    finalists = {choice["decoder"]: choice for choice in tried}.values()
    contenders = [("feedline", *choices_for("feedline", work))]
    contenders += [("pytorch", choice) for choice in finalists]
    rounds = [[measure(*each) for each in contenders] for _ in range(options.rounds)]
    title, _, least = WORK[work]
    print(f"\n{title:44}{'Feedline':>10}{'PyTorch':>9}{'times':>7}  PyTorch's best settings")
    for number, epoch in enumerate(("first epoch", "second epoch")):
        ours, *peers = (
            statistics.median(r[number] for r in runs) for runs in zip(*rounds, strict=True)
        )
        theirs, best = max(zip(peers, finalists, strict=True), key=lambda pair: pair[0])
        print(f"{epoch:44}{ours:10.0f}{theirs:9.0f}{ours / theirs:7.2f}  {best}")
    return {f"{title}: {least} times PyTorch": ours >= least * theirs}


if __name__ == "__main__":
    train(*json.loads(sys.argv[1]))
