"""Shows a user what a pipeline makes, and where its time goes."""
