"""Making a `Setup`: from a file (`loading`), and from the library's setters (`changes`)."""
