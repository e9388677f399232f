"""The DataLoader."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar

import torch
from torch.utils import data

from feedline import _settings
from feedline._workers import _seeding
from feedline._workers._pipeline_program import Verbatim
from feedline.errors import Error, GraphError
from feedline.plugin import _lightning, _torch_memory
from feedline.torch import _accelerate, _plan, _runners, _samplers
from feedline.torch._delivery import Delivery
from feedline.torch._epochs import Epochs, Shape, Turn
from feedline.torch._loops import SamplingLoop, StreamingLoop
from feedline.torch._order import Order
from feedline.torch._samplers import Samplers

_Sample_co = TypeVar("_Sample_co", covariant=True)


def _length_of(value: Any) -> int | None:
    try:
        return len(value)
    except (TypeError, NotImplementedError):
        return None


class DataLoader(data.DataLoader[_Sample_co]):
    """PyTorch's DataLoader, with its arguments and its batches, on top of Feedline's daemon.

    The steps that Feedline knows run as native operators, and the rest in Python workers.
    `explain()` says which is which. The dataset and its transforms are looked at anew for each
    loop. Beside PyTorch's arguments, it takes these:

    seed: Keys the order and all random draws. By default it is drawn from `generator`, or else from
        PyTorch's own generator, when the first loop begins.
    on_error: With "skip" or "replace", a sample that fails is left out, or another takes its place.
    device: Where to put the batches' tensors, such as "cuda".
    share: A name for the dataset's code and data. Your trainers that give the same name, and have
        the same seed, sampler and batch size, run the Python code for each batch only once.
    """

    def __init__(
        self,
        dataset: data.Dataset[_Sample_co],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        seed: int | None = None,
        on_error: Literal["raise", "skip", "replace"] = "raise",
        device: torch.device | str | int | None = None,
        share: str | None = None,
        **others: Any,
    ) -> None:
        is_stream = isinstance(dataset, data.IterableDataset)
        if on_error not in (choices := _settings.CHOICES["on_error"]):
            raise GraphError(f"on_error must be one of {choices}, got {on_error!r}", "", "on_error")
        if seed is not None and not 0 <= operator.index(seed) < 1 << 63:
            raise GraphError(f"seed must be from 0 to 2**63 - 1, got {seed}", "", "seed")
        if share is not None and not (isinstance(share, str) and share):
            raise GraphError(f"share must be a name for the dataset, got {share!r}", "", "share")
        if is_stream and (share is not None or on_error != "raise"):
            raise GraphError("share and on_error need a dataset with __getitem__, not an iterable")
        # Accelerate would tell a sampler the epoch in place of a dataset that wants to know it.
        if not (is_stream or hasattr(dataset, "set_epoch")) and sampler is batch_sampler is None:
            sized: Any = dataset
            if shuffle:
                sampler, shuffle = _samplers.RandomSampler(sized, generator=generator), None
            else:
                sampler = _samplers.SequentialSampler(sized)
        super().__init__(
            dataset,
            batch_size,
            shuffle,
            sampler,
            batch_sampler,
            num_workers,
            collate_fn,
            pin_memory,
            drop_last,
            timeout,
            worker_init_fn,
            multiprocessing_context,
            generator,
            **others,
        )
        # Lightning builds a loader again from the attributes that are named like its arguments.
        self.seed = None if seed is None else operator.index(seed)
        self.on_error, self.share = on_error, share
        self.device = _torch_memory.checked_device(device)
        self._epochs = Epochs(self.seed, share, has_generator=generator is not None)
        self._state: dict[str, Any] = {}
        self._wrapper: _accelerate.Wrapper | None = None
        self._idle_runner: _runners.Runner | None = None
        self._reported: set[str] = set()  # These bad samples have drawn a warning already.

    def __getstate__(self) -> dict[str, Any]:
        """A copy has its own workers, and goes on from the same place by itself."""
        own = {"_epochs": copy.deepcopy(self._epochs), "_idle_runner": None, "_iterator": None}
        return vars(self) | own

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        """Starts a loop over one epoch, or over the rest of the epoch that a state was saved in."""
        refusal = None
        try:
            _lightning.load_unloaded_states()
        except Error as error:
            refusal = error  # Lightning would hide an error from here behind one of its own.
        return (StreamingLoop if self._is_stream else SamplingLoop)(self, refusal)

    def explain(self) -> str:
        """Returns a table of the loader's steps, with where each runs and why."""
        if self._is_stream:
            name = type(self.dataset).__name__
            return Verbatim(f"{name} is an IterableDataset, so PyTorch's own workers read it.")
        return _plan.make_plan(self, self._epochs.seed or 0, 0).explain()

    def set_epoch(self, epoch: int) -> None:
        """Makes the next loop that epoch, and tells the sampler. A loaded state keeps its place."""
        self._epochs.choose(operator.index(epoch))
        self._samplers().set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Returns the loader's seed and position, which counts only the batches handed over."""
        # A wrapper that takes a batch for each rank at once may be only partly through with that.
        if self._wrapper is None or self._wrapper.is_between_steps(self._epochs.steps):
            self._state = self._epochs.state(self._shape(), self.generator)
        return dict(self._state)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop continue from that state, at any batch size and number of workers."""
        samplers = self._samplers()
        generator = samplers.generator or self.generator or torch.default_generator
        self._epochs.load(state, self._shape(), generator, is_known=samplers.is_known)

    def close(self) -> None:
        """Frees the workers and the daemon's memory that are kept for the next loop."""
        runner, self._idle_runner = self._idle_runner, None
        if runner is not None:
            runner.close()

    @property
    def timeout(self) -> float:
        return _accelerate.marked(vars(self)["timeout"], self._stand_in_for)

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        vars(self)["timeout"] = float(seconds) if isinstance(seconds, float) else seconds

    def _stand_in_for(self, plain: Any, wrapper: _accelerate.Wrapper) -> DataLoader[Any]:
        """Returns a loader with the settings of `plain`, which goes on with this one's epochs."""
        twin = object.__new__(DataLoader)
        vars(twin).update(vars(self) | vars(plain), _wrapper=wrapper, _idle_runner=None)
        twin.timeout = plain.timeout
        if self._wrapper is None:
            twin._epochs = self._epochs.for_a_framework()
        return twin

    def _takes_lightnings_state(self) -> bool:
        return True

    @property
    def _is_stream(self) -> bool:
        return isinstance(self.dataset, data.IterableDataset)

    def _samplers(self) -> Samplers:
        return Samplers(self.sampler if self.batch_sampler is None else self.batch_sampler)

    def _shape(self) -> Shape:
        if self._is_stream:
            return Shape(None, "", 1, [self.batch_size, self.num_workers])
        samplers = self._samplers()
        return Shape(_length_of(self.dataset), samplers.name, samplers.shards)

    def _delivery(self) -> Delivery:
        return Delivery(self.pin_memory and not self._is_stream, self.device)

    def _begin(self, samplers: Samplers) -> tuple[Turn, bool]:
        wrapper = self._wrapper
        return self._epochs.begin(
            samplers if wrapper is None or wrapper.epoch is None else wrapper,
            self.generator,
            None if samplers.generator is self.generator else samplers.generator,
            skips=samplers.skipped_batches > 0,
        )

    def _begin_sampling(self) -> tuple[Turn, Order]:
        samplers = self._samplers()
        turn, checks_digest = self._begin(samplers)
        return turn, Order(
            samplers,
            turn.progress,
            (self._epochs.seed or 0, self._epochs.order_seed or 0),
            is_batched=self.batch_sampler is not None,
            checks_digest=checks_digest,
            needs_spares=self.on_error != "raise",
        )

    def _begin_streaming(self) -> tuple[Turn, Iterator[Any]]:
        turn, _ = self._begin(self._samplers())
        seed = _seeding.derive(self._epochs.seed, turn.progress.epoch)
        own, self.generator = self.generator, torch.Generator().manual_seed(seed)
        try:
            return turn, super().__iter__()
        finally:
            self.generator = own

    def _take_runner(self, delivery: Delivery, epoch: int) -> _runners.Runner:
        plan = _plan.make_plan(self, self._epochs.seed or 0, epoch)
        settings = _runners.Settings(
            delivery,
            self.multiprocessing_context,
            vars(self)["timeout"],
            self.prefetch_factor,
            keeps_workers=self.persistent_workers,
            is_shared=self.share is not None,
        )
        idle, self._idle_runner = self._idle_runner, None
        if idle is not None and idle.take_up(plan, settings):
            return idle
        if idle is not None:
            idle.close()
        if plan.pipeline is None:
            return _runners.WorkersRunner(plan, settings)
        size = getattr(self._samplers().outermost, "batch_size", None)
        size = size if isinstance(size, int) and size > 0 else 1
        return _runners.DaemonRunner(plan, settings, size, _length_of(self.dataset) or 1 << 32)

    def _keep_runner(self, runner: _runners.Runner, *, is_done: bool) -> None:
        """For a loop that was abandoned, garbage collection calls this, so it must not wait."""
        if is_done:
            runner.rest()
        if is_done or self.persistent_workers:
            self._idle_runner = runner
