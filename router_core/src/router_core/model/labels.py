"""What layers have said of a message, for later layers and the agent."""

from collections.abc import Mapping
from types import MappingProxyType

import attrs

_NOTHING: Mapping[str, str] = MappingProxyType({})


@attrs.frozen
class Labels:
    """Plugins are given `all`, which they cannot change. Of two labels with one name, the later counts."""

    all: Mapping[str, str] = _NOTHING
    #: Those that are not from `user_permissions`, whose labels count only until it is asked again.
    lasting: Mapping[str, str] = _NOTHING

    def plus(self, more: Mapping[str, str], *, is_lasting: bool = True) -> "Labels":
        lasting = MappingProxyType({**self.lasting, **more}) if is_lasting else self.lasting
        return Labels(MappingProxyType({**self.all, **more}), lasting)

    def joined(self, other: "Labels") -> "Labels":
        """Those of two texts that are read together. Neither may hide the other's value."""
        return Labels(_both(self.all, other.all), _both(self.lasting, other.lasting)) if other.all else self

    def without_permissions(self) -> "Labels":
        return Labels(self.lasting, self.lasting) if self.all else self


NO_LABELS = Labels()


def _both(first: Mapping[str, str], second: Mapping[str, str]) -> Mapping[str, str]:
    both = {**first, **second}
    for name in first.keys() & second.keys():
        both[name] = ", ".join(dict.fromkeys([*first[name].split(", "), *second[name].split(", ")]))
    return MappingProxyType(both)
