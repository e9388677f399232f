"""Turns the calls in a pipeline's definition into a graph."""
