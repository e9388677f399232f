"""Defining and running pipelines."""

from feedline.pipeline._definition import pipeline_def
from feedline.pipeline._pipeline import Pipeline

__all__ = ["Pipeline", "pipeline_def"]
