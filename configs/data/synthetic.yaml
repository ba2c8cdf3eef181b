# The built-in scenes that are scored. Seeds below 1000 are never trained on by default.
scenes: 8
scene_seconds: 6
first_scene: 0
