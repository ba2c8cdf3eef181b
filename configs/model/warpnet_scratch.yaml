# The first run behind the shipped weights, for a GPU. Frames exceed the working size, for augmentation to crop.
base: warpnet
init_args:
  augment: 0.95
  symmetry: 0
train:
  from_scratch: true
  resolution: 352x224
  steps: 8000
  batch_size: 128
  lr: 3.0e-3
  weight_decay: 0.05
  warmup_steps: 100
  ema_decay: 0.998
  context: 16  # eight presents a clip
  rates: [10, 12, 15, 20, 30]
  hop: 4
  max_clips: 2000
  variants: 8
  examples_on_gpu: true
  validate_every: 1000000  # keep the last weights: two short clips are too few to choose between checkpoints
