# The authors' recipe for their released concat model: 128x128 centre crops of consecutive 17 Hz frames.
base: mcvd
init_args:
  mask_past: 0.0
train:
  resolution: 128x128
  steps: 900000
  batch_size: 8
  accumulate: 4  # their batch of 32, on one GPU
  warmup_steps: 5000
  horizon: 5
  rates: [17.0]
  max_clips: 100000  # all of the training split, 25 GB while training
  validate_every: 5000
  validation_clips: 16
