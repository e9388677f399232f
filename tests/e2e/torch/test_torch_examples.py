"""The programs in examples/dataloader, which differ from plain PyTorch's in one import."""

import importlib.util
import os
import subprocess

import pytest

from harness import ROOT, script

pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["albumentations", "lightning", "timm", "transformers"])),
    reason="needs the frameworks extra",
)

PRINTED = {
    "albumentations_boxes": [f"epoch {n}: 22 boxes lie on their rectangles" for n in (0, 1)],
    "clip_loop": [f"epoch {n}: 2 steps of 8 captions" for n in (0, 1)],
    "hugging_face_trainer": ["6 steps"],
    "lightning_classifier": ["4 steps, and 44 images validated"],
    "timm_recipe": [f"epoch {n}: 2 steps of [8, 3, 32, 32] and [8, 3]" for n in (0, 1)],
}
OFFLINE = {"HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}

# Importing the libraries takes far longer than the programs do, so one process runs them all.
RUN_BOTH_WAYS = """
    from pathlib import Path
    folder, *programs = sys.argv[1:]
    for program in map(Path, programs):
        ours = program.read_text()
        assert ours.count("feedline") == 1
        sys.argv[1:] = [folder, "--size", "32", "--batch-size", "8"]
        sys.argv += ["--model", "test_resnet"] * (program.stem == "timm_recipe")
        for source in (ours, ours.replace("feedline.torch", "torch.utils.data")):
            exec(compile(source, program, "exec"), {"__name__": "__main__"})
    """
ALBUMENTATIONS_DRAWS = """
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations, numpy as np
    from feedline.torch import DataLoader
    noise = albumentations.Compose([albumentations.GaussNoise(p=1)])
    class Noisy:
        __len__ = lambda self: 6
        __getitem__ = lambda self, index: noise(image=np.full((4, 4, 3), 128, np.uint8))["image"]
    def epochs(workers):
        loader = DataLoader(Noisy(), 2, num_workers=workers, seed=1)
        return [image.numpy().tobytes() for _ in range(2) for batch in loader for image in batch]
    print(len(set(epochs(2))), epochs(2) == epochs(0))
    """


@pytest.mark.timeout(600)
def test_each_example_prints_the_same_with_either_import(dataset, tmp_path):
    programs = sorted((ROOT / "examples/dataloader").glob("*.py"))
    assert [program.stem for program in programs] == list(PRINTED)
    settings = {"env": os.environ | OFFLINE, "cwd": tmp_path, "stderr": subprocess.PIPE}
    with script(RUN_BOTH_WAYS + ALBUMENTATIONS_DRAWS, dataset, *programs, **settings) as process:
        printed, errors = process.communicate()
    assert process.returncode == 0, errors
    *lines, draws = printed.splitlines()
    assert lines == [line for expected in PRINTED.values() for line in expected * 2]
    assert draws == "12 True"  # Each sample has its own noise, whatever the number of workers.
