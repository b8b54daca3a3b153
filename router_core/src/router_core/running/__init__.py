"""A running router: a node has channels, and a channel has a connection and, while it is held, a shift."""
