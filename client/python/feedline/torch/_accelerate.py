"""Keeps Feedline's loader inside the wrappers that Accelerate puts around a DataLoader.

Accelerate copies a loader's settings into a wrapper, which builds a plain DataLoader from them and
has no way to choose another class. So the wrapper's constructor is extended, to swap that loader
for one of ours if the settings came from one. The value of `timeout` carries that news, as it is
copied unchanged, and nobody compares it by identity.
"""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any

# It takes the plain loader and its wrapper, and returns the loader to use.
Replace = Callable[[Any, "Wrapper"], Any]


class Wrapper:
    """Accelerate's wrapper, which counts the epochs and is told them by the Trainer."""

    needs_set_epoch = False

    def __init__(self, wrapper: Any) -> None:
        self._wrapper = weakref.ref(wrapper)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def _attributes(self) -> dict[str, Any]:
        return {} if (wrapper := self._wrapper()) is None else vars(wrapper)

    @property
    def epoch(self) -> int | None:
        return self._attributes().get("iteration")

    def is_between_steps(self, batches: int) -> bool:
        """Whether so many batches of the loader make whole steps of the wrapper."""
        own = self._attributes()
        is_dispatching = own.get("split_batches") is False and not own.get("end_of_dataloader")
        return not is_dispatching or bool(batches % own["state"].num_processes == 0)

    def set_epoch(self, epoch: int) -> None:
        if (wrapper := self._wrapper()) is not None and self.epoch is not None:
            wrapper.set_epoch(epoch)


class _Timeout(float):
    replace: Replace

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


def marked(timeout: float, replace: Replace) -> float:
    """Returns the value for a loader's `timeout` attribute."""
    module = sys.modules.get("accelerate.data_loader")
    if not hasattr(module, "DataLoaderAdapter"):
        return timeout
    _extend(module.DataLoaderAdapter)  # type: ignore[union-attr]
    result = _Timeout(timeout)
    result.replace = replace
    return result


@functools.cache
def _extend(adapter: Any) -> None:
    construct = adapter.__init__

    @functools.wraps(construct)
    def construct_around_ours(wrapper: Any, *args: Any, **settings: Any) -> None:
        construct(wrapper, *args, **settings)
        if isinstance(timeout := settings.get("timeout"), _Timeout):
            wrapper.base_dataloader = timeout.replace(wrapper.base_dataloader, Wrapper(wrapper))
            wrapper.dl_state_dict = wrapper.base_dataloader.state_dict()

    adapter.__init__ = construct_around_ours
