"""`--env-file`: variables for the configuration's `${NAME}`.

They never enter `os.environ`, so no child process inherits them, and a reload sees a line that was removed.
"""

import io
import os
from pathlib import Path
from typing import Annotated, TypeAlias

from cyclopts import Parameter

from channel_sdk.hosting import Mistake
from router_core import ConfigError
from router_core.admin import Environment, read_text

EnvFile: TypeAlias = Annotated[
    Path | None,
    Parameter(help="A file of NAME=VALUE lines, for variables that the environment does not set."),
]


def read_environment(env_file: Path | None) -> Environment:
    """The process's own variables win over the file's. Raises `ConfigError`."""
    if env_file is None:
        return Environment(hint="; a .env file is read only if you name it, as in --env-file .env")
    from dotenv.parser import parse_stream

    # Not `dotenv_values`, which skips a line that it cannot read.
    lines = list(parse_stream(io.StringIO(read_text(env_file), newline=None)))
    if bad := [line for line in lines if line.error or (line.key and line.value is None)]:
        # The line is not quoted, since it may hold a secret.
        text = "expected NAME=VALUE, with any quotes closed"
        raise ConfigError([Mistake(f"line {_number(*line.original)}", text) for line in bad], str(env_file))
    variables = {line.key: line.value or "" for line in lines if line.key}
    return Environment(variables | dict(os.environ), f", and is not in {env_file}")


def _number(text: str, start: int) -> int:
    """The parser counts from the blank lines before a statement."""
    return start + text.removesuffix(text.lstrip()).count("\n")
