"""What every part shares: timed frames, signals, announced objects, sizes, errors, options and files. No torch."""
