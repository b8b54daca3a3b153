"""Configured plugins: making them, calling them safely, and what they are lent."""
