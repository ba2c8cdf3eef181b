"""Real-time predictors that measure motion in the past frames, continue it, and warp the newest real pixels."""
