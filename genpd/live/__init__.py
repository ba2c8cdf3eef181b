"""The delayed feed beside its prediction, in real time and in a browser."""
