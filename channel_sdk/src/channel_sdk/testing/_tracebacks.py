"""Keeping the kit's own frames out of the report of a failed check."""

import pytest


def unless_skipped(error: pytest.ExceptionInfo[BaseException] | None) -> bool:
    """As a module's `__tracebackhide__`, this hides its frames until pytest is given `--full-trace`.

    A skip keeps them, or pytest would report it at a line of the event loop.
    """
    return not (error and error.errisinstance(pytest.skip.Exception))
