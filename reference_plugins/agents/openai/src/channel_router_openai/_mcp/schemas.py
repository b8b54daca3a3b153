"""Whether arguments fit a tool's schema."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from time import monotonic

import regex
from jsonschema import Draft202012Validator, ValidationError
from jsonschema.validators import extend, validator_for
from referencing import Registry

from channel_sdk import Json

MAX_FAULTS = 3
MAX_FAULT_CHARACTERS = 300
#: Seconds for all patterns of a schema. The model chooses the text, and `re` could take years over it.
PATTERN_SECONDS = 0.2


def schema_faults(schema: Mapping[str, Json], arguments: Mapping[str, Json]) -> list[str]:
    """What cannot be judged here, such as a remote `$ref` or a broken schema, is left to the server."""
    faults = []
    with suppress(Exception):  # a broken schema can make the library raise anything
        keywords = {"pattern": partial(_match, monotonic() + PATTERN_SECONDS)}
        dialect = extend(validator_for(schema, default=Draft202012Validator), keywords)  # type: ignore[no-untyped-call]
        # With `$schema`, a `$ref` to the root would lose that keyword. An empty registry fetches nothing.
        validator = dialect({key: schema[key] for key in schema if key != "$schema"}, registry=Registry())
        for error in islice(validator.iter_errors(arguments), MAX_FAULTS):
            # A message starts with the value, which may be long, and ends with what is wrong.
            faults.append(
                f"{error.json_path[:MAX_FAULT_CHARACTERS]}: {error.message[-MAX_FAULT_CHARACTERS:]}"
            )
    return faults


def _match(
    deadline: float, _validator: object, pattern: str, value: object, _schema: object
) -> Iterator[ValidationError]:
    if isinstance(value, str):
        try:
            if not regex.search(pattern, value, timeout=max(deadline - monotonic(), 0.001)):
                yield ValidationError(f"does not match {pattern!r}")
        except TimeoutError:
            yield ValidationError(f"takes too long to match against {pattern!r}")
        except regex.error:
            return
