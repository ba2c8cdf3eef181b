"""Lightning callbacks that measure, score and record."""
