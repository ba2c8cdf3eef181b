"""Run folders, their identity and their journal."""
