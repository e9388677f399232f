"""Adapters for frameworks. Each module needs its own framework installed."""
