"""A setting that never prints."""

import attrs


@attrs.frozen(repr=False)
class Secret:
    """Text that never prints. The router also redacts it from its logs, and `redact` from replies.

    The operator gives it as text, often `"${NAME}"`, or as `{ file = "PATH" }`.
    """

    _value: str = attrs.field(alias="value")

    def reveal(self) -> str:
        """Return the text itself, for the one place that sends it."""
        return self._value

    def __bool__(self) -> bool:
        return bool(self._value)

    def __repr__(self) -> str:
        return "Secret(***)"
