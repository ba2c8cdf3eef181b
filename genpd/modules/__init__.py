"""LightningModules: rollout evaluation and training."""
