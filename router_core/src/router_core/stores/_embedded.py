"""The rules that both embedded stores follow."""

from collections.abc import Mapping, Sequence

import attrs

from channel_sdk import HoldLost

#: Seconds for which a `once` key is kept: WhatsApp retries for seven days.
ONCE_WINDOW = 8 * 24 * 3600


@attrs.define
class LocalLeases:
    """The leases of a store that serves one router, which gets every channel that it asks for."""

    #: By channel id.
    epochs: dict[str, int] = attrs.Factory(dict)
    _latest: int = 0

    def hold(self, channel_ids: Sequence[str]) -> Mapping[str, int]:
        for channel_id in channel_ids:
            if channel_id not in self.epochs:
                self._latest += 1
                self.epochs[channel_id] = self._latest
        return {channel_id: self.epochs[channel_id] for channel_id in channel_ids}

    def release(self, channel_id: str) -> None:
        self.epochs.pop(channel_id, None)

    def check(self, channel_id: str, epoch: int | None) -> None:
        if epoch is not None and epoch != self.epochs.get(channel_id):
            raise HoldLost(f"this router no longer has the lease of the channel {channel_id}")
