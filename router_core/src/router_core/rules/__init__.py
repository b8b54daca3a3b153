"""Functions of messages and text. No state, and no I/O."""
