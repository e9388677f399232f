"""Runs the jobs of trainer_jobs.py, and those that use feedline.torch.DataLoader.

python dataloader_jobs.py FOLDER [PART_OF_A_NAME]
"""

import itertools

import accelerate
import lightning
import torch
import transformers
from lightning.pytorch.callbacks import ModelCheckpoint
from torchvision import datasets
from torchvision.transforms import v2

import trainer_jobs
from feedline.torch import DataLoader
from harness import picture
from trainer_jobs import FOLDER, RANK, RANKS, job, lightning_trainer, new_accelerator, same

SAMPLES, BATCH, STEPS = 24, 4 // RANKS, 6


def images(*last):
    """Each label is its sample's index. With `last`, Python workers have a part too."""
    root = FOLDER / f"images{RANK}"
    if not root.exists():
        (root / "class").mkdir(parents=True)
        picture(40, 40).save(root / "class/a.jpg")
    steps = [v2.RandomResizedCrop(4), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    # The noise makes it all but impossible for two samples to be equal by chance.
    steps += [v2.RandomErasing(1, (0.25, 0.25), (1, 1), "random"), *last]
    folder = datasets.ImageFolder(root, v2.Compose(steps))
    folder.samples = [(folder.samples[0][0], index) for index in range(SAMPLES)]
    return folder


def record(pixels, labels):
    return list(zip(labels.tolist(), map(tuple, pixels.flatten(1).tolist()), strict=True))


def check_epochs(steps, length=STEPS):
    """All ranks together have each sample once in an epoch, in a new order and with new draws."""
    ranks = [steps]
    if RANKS > 1:
        ranks = [None] * RANKS
        torch.distributed.all_gather_object(ranks, steps)
    same(len(steps), 3 * length)
    epochs = [
        [row for own in ranks for step in own[start : start + length] for row in step]
        for start in range(0, len(steps), length)
    ]
    orders = {tuple(label for label, _ in epoch) for epoch in epochs}
    same([len(set(order)) for order in orders], [4 * length] * 3)
    same(len({pixels for epoch in epochs for _, pixels in epoch}), 12 * length)


class Module(lightning.LightningModule):
    def __init__(self, workers=0):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
        self.workers, self.trained, self.validated = workers, [], 0

    def train_dataloader(self):
        dataset = images(*[torch.clone] * self.workers)
        return DataLoader(dataset, BATCH, shuffle=True, num_workers=self.workers)

    def training_step(self, batch):
        self.trained.append(record(*batch))
        return self.layer(batch[0]).mean()

    def validation_step(self, batch):
        self.validated += len(batch[1])

    def predict_step(self, batch):
        return batch[1].tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@job
def dataloader_under_lightning_is_sharded_and_resumes():
    cases = [
        ({"every_n_train_steps": 1}, {}, [2, 6, 7], 1),
        ({}, {}, [6], 0),
        ({}, {"limit_train_batches": 4}, [4], 0),
    ]
    for number, (saving, options, starts, workers) in enumerate(cases):
        folder = FOLDER / f"dataloader{number}"
        saver = ModelCheckpoint(folder, "{step}", save_top_k=-1, **saving)
        first, validation = Module(workers), DataLoader(images(), BATCH)
        trainer = lightning_trainer(callbacks=[saver], num_sanity_val_steps=0, **options)
        first.val_dataloader = lambda validation=validation: validation
        torch.manual_seed(number)  # The checkpoint has the seed of rank 0 alone.
        trainer.fit(first)
        check_epochs(first.trained, options.get("limit_train_batches", STEPS))
        same(first.validated, 3 * SAMPLES // RANKS)
        for start in starts:
            module, path = Module(), folder / f"step={start}.ckpt"
            lightning_trainer(limit_val_batches=0, **options).fit(module, ckpt_path=path)
            same((number, start, module.trained), (number, start, first.trained[start:]))


@job
def dataloader_under_lightning_predicts():
    predicted = lightning_trainer().predict(Module(), DataLoader(images(), BATCH))
    same(list(itertools.chain(*predicted)), list(range(RANK, SAMPLES, RANKS)))


@job
def dataloader_under_accelerate_is_sharded_and_resumes():
    def train(start=0, state=None):
        accelerate.utils.set_seed(7 if state is None else 9, device_specific=True)
        loader = accelerator.prepare(DataLoader(images(), BATCH, shuffle=True))
        assert type(loader.base_dataloader) is DataLoader
        first_epoch, done = divmod(start, len(loader))
        steps, states = [], []
        if state is not None:
            loader.load_state_dict(state)
        for epoch in range(first_epoch, 3):
            if state is None:
                loader.set_epoch(epoch)
            skips = state is None and epoch == first_epoch and done
            for batch in accelerator.skip_first_batches(loader, done) if skips else loader:
                steps.append(record(*batch))
                states.append(loader.state_dict())
        return steps, states

    accelerator = new_accelerator()
    steps, states = train()
    check_epochs(steps)
    for start in (4, 8):
        same((start, train(start)[0]), (start, steps[start:]))
        same((start, train(start, states[start - 1])[0]), (start, steps[start:]))


@job
def dataloader_under_accelerate_is_sharded_after_a_look_on_one_rank():
    torch.manual_seed(RANK)
    loader = DataLoader(images(), BATCH, shuffle=True)
    if RANK == 0:
        next(iter(loader))
    loader = new_accelerator().prepare(loader)
    check_epochs([record(*batch) for _ in range(3) for batch in loader])


class Numbers(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(range(SAMPLES))


@job
def dataloader_under_accelerate_resumes_dispatched_batches():
    options = accelerate.DataLoaderConfiguration(dispatch_batches=True)
    accelerator = new_accelerator(dataloader_config=options)
    for dataset in (range(SAMPLES), Numbers()):
        loader = accelerator.prepare(DataLoader(dataset, BATCH))
        steps, states = zip(*((b.tolist(), loader.state_dict()) for b in loader), strict=True)
        same(len(steps), STEPS)
        for start in (1, 2, 5):
            loader = accelerator.prepare(DataLoader(dataset, BATCH))
            loader.load_state_dict(states[start - 1])
            same((start, *(batch.tolist() for batch in loader)), (start, *steps[start:]))


@job
def dataloader_under_accelerate_gathers_each_sample_once():
    accelerator = new_accelerator()
    loader = accelerator.prepare(DataLoader(images(), 5))
    labels = [accelerator.gather_for_metrics(some) for _, some in loader]
    same(torch.cat(labels).tolist(), list(range(SAMPLES)))


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.trained = torch.nn.Linear(4, 1), []

    def forward(self, pixels, labels):
        self.trained.append(record(pixels, labels))
        return {"loss": self.layer(pixels).mean()}


def named(samples):
    return dict(zip(("pixels", "labels"), torch.utils.data.default_collate(samples), strict=True))


class Trainer(transformers.Trainer):
    def get_train_dataloader(self):
        return self.accelerator.prepare(DataLoader(images(), BATCH, shuffle=True, collate_fn=named))


@job
def dataloader_under_the_trainer_is_sharded_and_resumes():
    def train(checkpoint=None, **options):
        arguments = transformers.TrainingArguments(
            FOLDER / "dataloader-trainer",
            use_cpu=True,
            ddp_backend="gloo" if RANKS > 1 else None,
            num_train_epochs=3,
            report_to=[],
            disable_tqdm=True,
            **options,
        )
        trainer = Trainer(model := Model(), arguments)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train(resume_from_checkpoint=checkpoint)
        trainer.accelerator.wait_for_everyone()
        return model.trained

    steps = train(save_steps=2)
    check_epochs(steps)
    for start in (4, 6, 8):
        checkpoint = str(FOLDER / f"dataloader-trainer/checkpoint-{start}")
        same((start, train(checkpoint, save_strategy="no")), (start, steps[start:]))


if __name__ == "__main__":
    trainer_jobs.main()
