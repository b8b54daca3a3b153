"""What layers have said of a message, for later layers and the agent."""

from collections.abc import Mapping
from types import MappingProxyType

import attrs

_NOTHING: Mapping[str, str] = MappingProxyType({})


@attrs.frozen
class Labels:
    """Plugins are given `all`, which they cannot change. Of two labels with one name, the later counts."""

    all: Mapping[str, str] = _NOTHING
    #: Those that are not from `user_permissions`, whose word on a sender holds only until it is asked again.
    lasting: Mapping[str, str] = _NOTHING

    def plus(self, more: Mapping[str, str], *, is_lasting: bool = True) -> "Labels":
        lasting = MappingProxyType({**self.lasting, **more}) if is_lasting else self.lasting
        return Labels(MappingProxyType({**self.all, **more}), lasting)

    def without_standing(self) -> "Labels":
        return Labels(self.lasting, self.lasting) if self.all else self


NO_LABELS = Labels()
