"""The configuration: what it holds (`setup`), and how a file becomes that (`loading`)."""
