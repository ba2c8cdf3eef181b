# MCVD. With --model.weights it predicts from, or fine-tunes, one of the authors' checkpoints.
# Without them, train.py starts the released concat network from scratch.
class_path: genpd.predictors.mcvd.Mcvd
train:
  steps: 10000
  batch_size: 2
  accumulate: 2
  lr: 1.0e-4
  warmup_steps: 500
  ema_decay: 0.999
  context: 2
  horizon: 8
  hop: 1
  flip: true
  validate_every: 1000
  validation_clips: 4
