"""Configured plugins: making them, and calling their hooks safely."""
