# The built-in scenes that `genpd simulate` drives through.
scenes: 4
scene_seconds: 6
first_scene: 0
