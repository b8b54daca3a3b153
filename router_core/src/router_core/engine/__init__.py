"""All that does I/O for a running router. docs/architecture.md follows a message through it."""
