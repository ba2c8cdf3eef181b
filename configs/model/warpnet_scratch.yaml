# How the shipped weights were trained. Frames are larger than the working size, so that augmentation can crop them.
base: warpnet
init_args:
  augment: 0.85
train:
  from_scratch: true
  resolution: 384x240
  steps: 18000
  lr: 2.5e-3
  weight_decay: 0.05
  warmup_steps: 100
  ema_decay: 0.998
  rates: [10, 15]
  max_clips: 8000
  validate_every: 18000  # keep the last weights: two short clips are too few to choose between checkpoints
