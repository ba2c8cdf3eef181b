"""`PredictiveDisplay`: from late frames to the picture of now, with a true label."""
