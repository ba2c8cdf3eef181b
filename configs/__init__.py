"""YAML presets: `model/`, `data/` and `experiment/`."""
