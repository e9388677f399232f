"""Gives loaders the states that Lightning has saved for them but would not load.

Lightning loads a loader's state only when it resumes in mid-epoch. After an epoch's end the order
would be right without the state, but a drawn seed would be lost, and a changed dataset would go
unnoticed.
"""

from __future__ import annotations

import inspect
from typing import Any


def load_unloaded_states() -> None:
    """Gives each of our training loaders its saved state, if Lightning's fit loop is the caller."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "setup_data":
        frame = frame.f_back
    loop: Any = None if frame is None else frame.f_locals.get("self")
    states = getattr(loop, "_combined_loader_states_to_load", None)
    if not states:
        return
    loop._combined_loader_states_to_load = []
    loaders = [each for each in loop._combined_loader.flattened if hasattr(each, "state_dict")]
    if len(loaders) != len(states):
        return
    for loader, state in zip(loaders, states, strict=True):
        if hasattr(loader, "_takes_lightnings_state") and loader._takes_lightnings_state():
            loader.load_state_dict(state)
