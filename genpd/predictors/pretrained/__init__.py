"""Finding, fetching and loading pretrained weights, for the video models and the agents alike."""
