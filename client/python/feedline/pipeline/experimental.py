"""Where older DALI scripts find the `pipeline_def` that has conditionals."""

from feedline.pipeline import pipeline_def

__all__ = ["pipeline_def"]
