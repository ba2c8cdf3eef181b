"""What crosses the link: codec, messages, rate control and clock exchange. No I/O and no torch."""
