"""Runs the user's Python code in worker processes, which the client starts and owns."""
