"""The distribution that installs the router, its command and the default plugins."""

__version__ = "0.2.0"
