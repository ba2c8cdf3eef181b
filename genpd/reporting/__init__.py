"""Run folders, tables, pages and W&B runs."""
