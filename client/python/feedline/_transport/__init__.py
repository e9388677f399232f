"""Carries a graph to the daemon, and its batches back."""
