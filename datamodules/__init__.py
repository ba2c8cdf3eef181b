"""Windows of frames, and the LightningDataModules that serve them."""
