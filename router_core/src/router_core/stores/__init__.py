"""The embedded stores. Each is a plugin like any other, found through its entry point."""
