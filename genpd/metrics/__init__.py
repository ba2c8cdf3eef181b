"""Measures of predicted frames against true ones. `pixels` is light; the rest import torchmetrics."""
