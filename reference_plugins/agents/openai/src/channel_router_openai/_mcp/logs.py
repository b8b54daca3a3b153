"""Keeping a server's text out of the library's own log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from mcp.client import session, streamable_http
from mcp.shared import jsonrpc_dispatcher

from channel_sdk import Host

#: Characters of one of the library's records.
MAX_RECORD_CHARACTERS = 300


@contextmanager
def private_logs(host: Host) -> Iterator[None]:
    """Its debug lines have whole messages. Its tracebacks cut one short, and so may hold half a secret."""

    def trim(record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return False
        record.msg = host.redact(record.getMessage())[:MAX_RECORD_CHARACTERS]
        record.args = record.exc_info = None
        return True

    loggers = session.logger, streamable_http.logger, jsonrpc_dispatcher.logger
    for logger in loggers:
        logger.addFilter(trim)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(trim)
