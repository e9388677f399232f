"""Gives loaders the states that Lightning has saved for them but would not load.

Lightning loads a loader's state only when it resumes in mid-epoch. After an epoch's end the order
would be right without the state, but a drawn seed would be lost, and a changed dataset would go
unnoticed.
"""

from __future__ import annotations

import inspect
from typing import Any


def take_unloaded_states() -> list[tuple[Any, dict[str, Any]]]:
    """Returns each training loader with its saved state, if Lightning's fit loop is the caller."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "setup_data":
        frame = frame.f_back
    loop: Any = None if frame is None else frame.f_locals.get("self")
    states = getattr(loop, "_combined_loader_states_to_load", None)
    if not states:
        return []
    loop._combined_loader_states_to_load = []
    loaders = [each for each in loop._combined_loader.flattened if hasattr(each, "state_dict")]
    return list(zip(loaders, states, strict=True)) if len(loaders) == len(states) else []
