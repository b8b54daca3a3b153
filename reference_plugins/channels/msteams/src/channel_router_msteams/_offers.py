"""Files that wait in the stored space until their reader accepts them, which any node may learn."""

import base64

import anyio
import attrs

from channel_sdk import Attachment, PermanentError, Storage

#: Bytes in one file, whose upload has to fit into the webhook that accepts it.
MAX_FILE_BYTES = 10_000_000
#: Files that wait at once, and their bytes.
MAX_OFFERS = 1_000
MAX_OFFERED_BYTES = 200_000_000
#: Seconds for which a file waits.
OFFER_SECONDS = 24 * 3600
#: Bytes in one stored value, which has room for 1 MB as Base64.
PART_BYTES = 700_000


@attrs.frozen
class Offer:
    id: str
    chat_id: str
    size: int
    #: Whose request it answers.
    sender_id: str | None = None

    @property
    def parts(self) -> dict[str, slice]:
        starts = range(0, self.size, PART_BYTES)
        return {f"part:{self.id}:{start}": slice(start, start + PART_BYTES) for start in starts}


class Offers:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._adding = anyio.Lock()

    async def add(self, offer_id: str, chat_id: str, file: Attachment, sender_id: str | None) -> Offer:
        offer = Offer(offer_id, chat_id, len(file.data), sender_id)
        async with self._adding:
            waiting = await self._storage.items("offer:")
            sizes = [each["size"] for each in waiting.values() if each["id"] != offer_id]
            if len(sizes) >= MAX_OFFERS or sum(sizes) + offer.size > MAX_OFFERED_BYTES:
                raise PermanentError(
                    f"at most {MAX_OFFERS:,} files or {MAX_OFFERED_BYTES:,} bytes can wait to be accepted"
                )
            # First, so that it is counted, and expires before any of its parts.
            await self._storage.set(f"offer:{offer_id}", attrs.asdict(offer), ttl=OFFER_SECONDS)
        for key, span in offer.parts.items():
            await self._storage.set(key, base64.b64encode(file.data[span]).decode(), ttl=OFFER_SECONDS + 60)
        return offer

    async def find(self, offer_id: str, chat_id: str) -> Offer | None:
        stored = await self._storage.get(f"offer:{offer_id}")
        return Offer(**stored) if stored and stored["chat_id"] == chat_id else None

    async def read(self, offer: Offer) -> bytes:
        return b"".join([base64.b64decode(await self._storage.get(key)) for key in offer.parts])

    async def remove(self, offer: Offer) -> None:
        for key in (f"offer:{offer.id}", *offer.parts):
            await self._storage.delete(key)

    async def forget(self, sender_id: str | None, chat_id: str | None) -> int:
        offers = [Offer(**stored) for stored in (await self._storage.items("offer:")).values()]
        meant = [o for o in offers if (o.sender_id == sender_id if sender_id else o.chat_id == chat_id)]
        for offer in meant:
            # The parts first, so that another try finds them if the store fails between.
            for key in (*offer.parts, f"offer:{offer.id}"):
                await self._storage.delete(key)
        return len(meant)
