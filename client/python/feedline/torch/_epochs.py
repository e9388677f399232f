"""Which seed and which epoch each loop over a loader gets, and the state that says so."""

from __future__ import annotations

import collections
import copy
import dataclasses
from collections.abc import Mapping
from typing import Any, Protocol

import torch

from feedline import _job
from feedline._workers import _seeding
from feedline.errors import Error

_FORMAT = "feedline.torch.DataLoader"
_VERSION = 1
_OTHER_KEYS = ("seed", "order_seed", "generator_seeds", "rank")
_EPOCHS = 1 << 31
# A loop whose sampler was not told a new epoch must not draw like the epoch that comes next.
_STEP_BESIDE_A_SAMPLER = 1_000_003
# Many programs read JSON's numbers as doubles, so a drawn seed has no more bits than those.
_SEEDS = 1 << 52

_loaders_by_key: collections.Counter[str] = collections.Counter()


class EpochHolder(Protocol):
    """Something that the user, or a framework, tells the epoch."""

    @property
    def epoch(self) -> int | None: ...
    @property
    def needs_set_epoch(self) -> bool: ...
    def set_epoch(self, epoch: int) -> None: ...


@dataclasses.dataclass
class Progress:
    """How far one loop has come. Its fields are stored in states."""

    epoch: int
    sampler_epoch: int | None = None
    position: int = 0  # This counts samples, or for an IterableDataset batches.
    digest: int = 0  # This is a checksum of those samples' indices.
    is_spent: bool = False  # The loop has given its last batch.
    has_ended: bool = False  # It has raised StopIteration too.
    # This is what a custom sampler started the epoch from. See _order.py.
    sampler_start: dict[str, Any] | None = None


@dataclasses.dataclass
class Turn:
    """One loop's place in the loader's history."""

    progress: Progress
    interrupted: Turn | None  # That loop was under way when this one began.
    resumed: Progress | None  # This loop is the first since that state was loaded.
    steps: int = 0
    is_dropped: bool = False


@dataclasses.dataclass(frozen=True)
class Shape:
    """What a position means. A state fits only a loader for which it means the same."""

    samples: int | None
    sampler: str  # This is the name of the innermost sampler's class.
    shards: int
    # An IterableDataset's position counts batches, which depend on these too.
    stream: list[int | None] | None = None


def _draw(generator: torch.Generator | None) -> int:
    device = "cpu" if generator is None else generator.device
    return int(torch.randint(_SEEDS, (), generator=generator, device=device))


class Epochs:
    """`seed` keys the samples' draws, and `order_seed` the order of a random sampler."""

    def __init__(self, seed: int | None, share: str | None, has_generator: bool) -> None:
        if seed is None and share is not None and not has_generator:
            # Trainers that want to share must agree, whatever else they have drawn by now.
            seed = _seeding.derive(share, _loaders_by_key[share]) % _SEEDS
            _loaders_by_key[share] += 1
        self._is_seed_fixed = seed is not None
        self.seed, self.order_seed = seed, seed
        self._has_order = False
        self._chosen: int | None = None
        self._loaded: Progress | None = None
        self._has_same_indices = True  # Whether the loaded digest is of this rank's samples.
        self._latest: Turn | None = None
        # For each loop's draw from the generator, this has the loop's two seeds and its epoch.
        self._loops_by_draw: dict[int, tuple[int | None, int | None, int]] = {}
        # If the generator turns out to have another seed than these, the user has given it that.
        self._generator_seeds: list[int] = []
        self._notices_reseeding = True

    def for_a_framework(self) -> Epochs:
        """Returns a copy that has forgotten its loops, of which other ranks may have run none."""
        twin = copy.deepcopy(self)
        twin._loaded, twin._latest, twin._loops_by_draw = self._loaded, None, {}
        twin._has_order = self._has_order and self._loaded is not None
        # Accelerate gives each rank's generator the seed of rank 0, as only those would notice.
        twin._notices_reseeding = False
        return twin

    @property
    def steps(self) -> int:
        """The number of batches that the latest loop has given."""
        return self._latest.steps if self._latest else 0

    def __getstate__(self) -> dict[str, Any]:
        """A copy goes on from where a loop that is under way has come to."""
        turn = self._saved_turn()
        if turn is None or turn.is_dropped or turn.progress.is_spent or self._loaded:
            return vars(self)
        return vars(self) | {"_loaded": dataclasses.replace(turn.progress), "_latest": None}

    def choose(self, epoch: int) -> None:
        if not 0 <= epoch < _EPOCHS:
            raise Error(f"the epoch must be from 0 to {_EPOCHS - 1}, got {epoch}")
        self._chosen = epoch

    def _saved_turn(self) -> Turn | None:
        turn = self._latest
        # `next(iter(loader))` inside a loop leaves that loop's state alone.
        if turn and turn.is_dropped and turn.steps <= 1 and (outer := turn.interrupted):
            return turn if outer.is_dropped else outer
        return turn

    def note_step(self, turn: Turn) -> None:
        self._latest = turn
        turn.steps += 1

    def begin(
        self,
        holder: EpochHolder,
        generator: torch.Generator | None,
        order_generator: torch.Generator | None,
        *,
        skips: bool,
    ) -> tuple[Turn, bool]:
        """Starts a loop. Also returns whether its digest can be checked against the sampler's.

        order_generator: The sampler's own, if it has one beside the loader's `generator`.
        skips: Whether a framework is resuming by leaving out the epoch's first batches.
        """
        resumed, self._loaded = self._loaded, None
        loaded, last = resumed, self._latest
        # One look at a batch, as by `next(iter(loader))`, does not use up a loaded state.
        if loaded is None and last and last.is_dropped and last.steps <= 1:
            loaded = None if last.progress.is_spent else last.resumed
        chosen, self._chosen = self._chosen, None
        before = loaded or (self._latest.progress if self._latest else None)
        # The program may leave it to us to put the sampler back into the loaded epoch.
        is_left_to_us = chosen is None and not holder.epoch
        if loaded and loaded.sampler_epoch and not loaded.is_spent and is_left_to_us:
            holder.set_epoch(loaded.sampler_epoch)
        told = holder.epoch
        is_new = told is not None and (before is None or told != before.sampler_epoch or skips)
        # Our own sampler has no epoch until the program gives it one.
        if loaded and loaded.sampler_epoch is None and told == loaded.epoch:
            chosen, is_new = told if chosen is None else chosen, False
        if loaded and not skips and self._continues(loaded, chosen, is_new, holder):
            progress = dataclasses.replace(loaded, sampler_epoch=told)
        else:
            epoch = 0
            if before is not None:
                epoch = before.epoch + (1 if told is None else _STEP_BESIDE_A_SAMPLER)
            chosen = told if chosen is None and is_new else chosen
            progress = Progress((epoch if chosen is None else chosen) % _EPOCHS, told)
        # A run that resumes in mid-epoch must leave PyTorch's generator where it was saved.
        if not self._has_order or not (skips or progress.position):
            self._draw_seeds(progress, generator, order_generator, may_repeat=chosen is None)
        running = self._saved_turn()
        is_running = running and not (running.is_dropped or running.progress.is_spent)
        if running is not None:
            running.interrupted = None
        self._latest = Turn(progress, running if is_running else None, resumed)
        return self._latest, self._has_same_indices

    @staticmethod
    def _continues(loaded: Progress, chosen: int | None, is_new: bool, holder: EpochHolder) -> bool:
        if chosen is not None:
            return chosen in (loaded.epoch, loaded.sampler_epoch)
        # After an epoch's last batch comes the next epoch, unless the program asks for the old one.
        is_asked_for = holder.needs_set_epoch and not loaded.has_ended
        return not is_new and (not loaded.is_spent or is_asked_for)

    def _draw_seeds(
        self,
        progress: Progress,
        generator: torch.Generator | None,
        order_generator: torch.Generator | None,
        *,
        may_repeat: bool,
    ) -> None:
        """Draws once for each loop, as PyTorch does.

        A draw becomes a seed only in the first loop, or if the user has seeded the generator anew.
        So later epochs depend on no generator, and a state is enough to resume them.
        """
        if order_generator is not None or not self._is_seed_fixed:
            source = order_generator or generator or torch.default_generator
            draw, known = _draw(source), self._generator_seeds if self._notices_reseeding else []
            is_reseeded = (
                bool(known) and source.initial_seed() not in known and not progress.position
            )
            self._generator_seeds = [source.initial_seed()]
            starts_anew = is_reseeded and not self._is_seed_fixed
            if self.seed is None or starts_anew:
                self.seed = draw if order_generator is None or starts_anew else _draw(generator)
            if is_reseeded or not self._has_order:
                self.order_seed = self.seed if order_generator is None else draw
            epoch = 0 if starts_anew and may_repeat else progress.epoch
            # The same draw again means that the user has reset the generator, to repeat a loop.
            earlier = self._loops_by_draw.setdefault(draw, (self.seed, self.order_seed, epoch))
            if may_repeat and not progress.position:
                self.seed, self.order_seed, progress.epoch = earlier
        self._has_order = True

    def state(self, shape: Shape, generator: torch.Generator | None) -> dict[str, Any]:
        if self.seed is None:
            self.seed = _draw(generator)
        turn = self._saved_turn()
        progress = self._loaded or (turn.progress if turn else Progress(0))
        if self._chosen is not None and not (self._loaded and self._chosen == progress.epoch):
            progress = Progress(self._chosen)
        return {
            "format": _FORMAT,
            "version": _VERSION,
            "seed": self.seed,
            "order_seed": self.order_seed if self._has_order else None,
            "generator_seeds": [str(seed) for seed in self._generator_seeds],
            "rank": _job.find(is_needed=False).rank,
            **vars(shape),
            **vars(progress),
        }

    def load(
        self, state: Mapping[str, Any], shape: Shape, generator: torch.Generator, *, is_known: bool
    ) -> None:
        """`is_known` says whether the samplers divide one order, whatever their number of ranks."""
        saved, progress = _parse(state)
        if saved.samples != shape.samples:
            raise Error(
                f"the state is for a dataset of {saved.samples} samples, but this one has "
                f"{shape.samples}"
            )
        is_inside = progress.position > 0 and not progress.is_spent
        is_divided_alike = saved.shards == shape.shards or is_known
        if is_inside and (saved.sampler != shape.sampler or not is_divided_alike):
            raise Error(
                f"the state is from the middle of an epoch of a {saved.sampler} on {saved.shards} "
                f"ranks, which a {shape.sampler} on {shape.shards} cannot continue; resume from a "
                "state that was saved at an epoch's end"
            )
        if is_inside and saved.stream != shape.stream:
            raise Error(
                "an IterableDataset resumes only with the same batch_size and num_workers, which "
                f"were {saved.stream}"
            )
        is_own = state["rank"] == _job.find(is_needed=False).rank
        self._has_same_indices = is_own and saved.shards == shape.shards
        progress.position = progress.position * saved.shards // shape.shards
        # Ranks that divide no order among them may each have had a seed of their own.
        if is_own or shape.shards > 1:
            self.seed, self._has_order = state["seed"], state["order_seed"] is not None
            self.order_seed = state["order_seed"] if self._has_order else self.seed
        else:
            progress.sampler_start = None
        self._loaded, self._chosen, self._loops_by_draw = progress, None, {}
        # The program may or may not restore the generator's state too.
        self._generator_seeds = [*map(int, state["generator_seeds"][:1]), generator.initial_seed()]


def _parse(state: Mapping[str, Any]) -> tuple[Shape, Progress]:
    if not isinstance(state, Mapping) or state.get("format") != _FORMAT:
        raise Error(f"not a state that {_FORMAT}.state_dict() has returned")
    if state.get("version") != _VERSION:
        raise Error(f"the state has version {state.get('version')!r}; upgrade Feedline to load it")
    kinds = (Shape, Progress)
    fields = [[field.name for field in dataclasses.fields(kind)] for kind in kinds]
    if missing := {*_OTHER_KEYS, *fields[0], *fields[1]} - state.keys():
        raise Error(f"the state is damaged: it lacks {min(missing)!r}")
    for name in ("seed", "rank", "shards", "epoch", "position", "digest"):
        if not isinstance(state[name], int) or state[name] < 0:
            raise Error(f"the state is damaged: its {name} is {state[name]!r:.100}")
    return Shape(*map(state.get, fields[0])), Progress(*map(state.get, fields[1]))  # type: ignore[arg-type]
