# The built-in scenes that train.py uses.
scenes: 64
scene_seconds: 6
first_scene: 1000
