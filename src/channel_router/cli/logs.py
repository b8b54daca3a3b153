"""The command's log on standard error. Every record is redacted, whichever library wrote it."""

import json
import logging
from datetime import UTC, datetime
from typing import Literal, TypeAlias

from channel_router.cli.terminal import escaped_lines
from channel_sdk.hosting import Redactor

LogFormat: TypeAlias = Literal["text", "json"]
LogLevel: TypeAlias = Literal["debug", "info", "warning", "error"]


class _Formatter(logging.Formatter):
    def __init__(self, redactor: Redactor, log_format: LogFormat) -> None:
        super().__init__()
        self._redactor, self._format = redactor, log_format

    def format(self, record: logging.LogRecord) -> str:
        try:
            message = super().format(record)
        except (TypeError, ValueError):  # logging's own report of this would print the arguments unredacted
            message = f"{record.msg!r} % {record.args!r}"
        message, trace = self._redactor.redact(message), getattr(record, "trace", None)
        time = datetime.fromtimestamp(record.created, UTC)
        if self._format == "json":
            line = {"time": time.isoformat(timespec="milliseconds"), "level": record.levelname.lower()}
            line |= {"logger": record.name, "message": message}
            return json.dumps(line | ({"id": str(trace)} if trace else {}))
        source = "" if record.name == "router_core" else f"{record.name.removeprefix('router_core.')}: "
        text = f"{source}{message}{f' [{trace}]' if trace else ''}"
        return f"{time.astimezone():%Y-%m-%d %H:%M:%S} {record.levelname:<7} {escaped_lines(text, '    ')}"


def log_to_stderr(redactor: Redactor, level: LogLevel, log_format: LogFormat = "text") -> None:
    """`level` is for the router and its plugins. Below WARNING, libraries log what people wrote."""
    ours = logging.getLevelNamesMapping()[level.upper()]
    theirs = max(ours, logging.WARNING)
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(redactor, log_format))
    handler.addFilter(lambda record: record.levelno >= theirs or record.name.startswith("router_core"))
    logging.basicConfig(level=theirs, handlers=[handler], force=True)
    logging.getLogger("router_core").setLevel(ours)
    logging.captureWarnings(True)
