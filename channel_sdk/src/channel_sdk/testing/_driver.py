"""The platform's side of a channel test: what people do there, and what they see."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from types import MappingProxyType
from typing import Any, Literal, TypeAlias

import anyio
import attrs

from channel_sdk import Attachment, WebhookRequest, WebhookResponse
from channel_sdk.testing._waiting import PATIENCE, POLL_INTERVAL, GaveUp

#: A thread is in a group, or in a DM if the platform has no groups.
Place: TypeAlias = Literal["dm", "group", "thread"]
#: A person, some other bot, or the account that the channel itself uses.
Speaker: TypeAlias = Literal["user", "bot", "self"]

#: What a driver may name in `lacks`.
FEATURES = MappingProxyType(
    {
        "dms": "one-to-one chats",
        "groups": "group chats",
        "threads": "threads",
        "mentions": "a way to mention the bot",
        "idle_talk": "group messages reach the bot without a mention",
        "bots": "other bots' messages reach the bot, marked as such",
        "own_messages": "the bot's own messages come back to it",
        "line_breaks": "a reader can be shown more than one line",
        "mass_mentions": "text that could ping everyone: `mass_mention`",
        "throttling": "a send can be refused as too fast: `throttle`",
        "missing_chats": "a send to a chat that does not exist is refused: `missing_chat_id`",
        "credentials": "wrong credentials are refused: `wrong_credentials`",
        "acks": "a message that was not acknowledged, or lies past the cursor, comes again after a restart",
        "links": "a connection that can drop: `drop_link`",
        "webhooks": "with these settings, messages come by webhook: `WebhookDriver`",
        "signed_bodies": "a webhook's signature covers its body",
        "batches": "one webhook can hold several messages: `say_batch`",
        "outages": "a send can fail because the platform is down: `simulate_outage`",
        "malformed_events": "an event can lack what a message needs: `say_malformed`",
        "claimed_times": "a message can carry a time that its sender chose: `say_claiming_time`",
        "quotes": "a message can reply to another: `say_quoting`",
        "forwards": "a forwarded message is marked as one: `say_forwarding`",
        "thread_roots": "a thread opens with a message that the bot can look up: `say_under`",
        "edits": "the bot is told of an edit: `edit_said`",
        "deletes": "the bot is told that a message is deleted: `delete_said`",
        "buttons": "a message can have buttons: `choices` and `click`",
        "group_buttons": "so can a message in a group",
        "operator_sends": "it is known whether the bot may send what answers no message: `speaks_first`",
    }
)


@attrs.frozen
class Said:
    """The ids that the channel must give a message. `id` is None if the driver cannot know it."""

    chat_id: str
    sender_id: str
    id: str | None = None
    thread_id: str | None = None


@attrs.frozen
class Seen:
    """One message from the bot, as a reader sees it: markup and escapes are read, and edits applied."""

    text: str = ""
    thread_id: str | None = None
    files: Sequence[Attachment] = ()
    #: Whom the text notified, in any spelling. The person being answered does not count.
    pings: Sequence[str] = ()


class Driver(ABC):
    """Plays the people on a platform, real or fake. It never touches the plugin, which may run elsewhere.

    Supply each optional member, or name its feature in `lacks`. Without `speaks_first`, `simulate_outage`
    or a member below that, the check that needs it is skipped.
    """

    #: Keys of `FEATURES` that the platform or this driver cannot offer, each with the reason.
    lacks: Mapping[str, str] = MappingProxyType({})
    #: Settings that replace some of `settings`, and that the platform refuses.
    wrong_credentials: Mapping[str, Any] | None = None
    #: A well-formed id of a chat that does not exist.
    missing_chat_id: str | None = None
    #: Whether, with these settings, the platform takes a message that answers none.
    speaks_first: bool | None = None
    #: Text that would ping everyone, if it were sent as it stands.
    mass_mention: str = "@everyone @here @channel @all @room <!channel>"
    #: A file that the platform carries both ways.
    sample_file: Attachment = Attachment("sample.pdf", "application/pdf", b"%PDF\r\n" + bytes(range(256)) * 8)
    #: Loggers of the platform's side, which may see secrets.
    own_loggers: Sequence[str] = ("aiohttp.access", "aiohttp.server")

    @property
    @abstractmethod
    def settings(self) -> Mapping[str, Any]:
        """The channel's table of the configuration, in plain TOML values."""

    @abstractmethod
    async def wait_until_listening(self) -> None:
        """Return once something said would reach the bot. Called again after a dropped link or a restart."""

    @abstractmethod
    async def say(
        self,
        text: str,
        *,
        place: Place = "dm",
        speaker: Speaker = "user",
        mention: bool = False,
        file: Attachment | None = None,
    ) -> Said:
        """Post a message, without waiting for the bot to take it. `mention` adds a native mention of it."""

    @abstractmethod
    async def seen(self, chat_id: str) -> Sequence[Seen]:
        """Return what the bot has posted in the chat so far, oldest first."""

    async def throttle(self, seconds: float) -> float | None:
        """Refuse the next send as too fast. Return the wait that the refusal names, if it names one."""
        raise NotImplementedError("throttle")

    async def drop_link(self) -> None:
        """Cut the bot's connections without warning, and return once it no longer counts as listening."""
        raise NotImplementedError("drop_link")

    async def simulate_outage(self) -> None:
        """Refuse the next send as the platform does when it is down, such as with a 503."""
        raise NotImplementedError("simulate_outage")

    async def say_malformed(self) -> None:
        """Deliver an event that lacks what a message needs, and keep it for redelivery as any other."""
        raise NotImplementedError("say_malformed")

    async def say_claiming_time(self, text: str, time: datetime) -> None:
        """Post a message that the bot hears, with `time` in every field that its sender can choose."""
        raise NotImplementedError("say_claiming_time")

    async def say_quoting(self, text: str, original: str) -> tuple[Said, Said]:
        """Post `original`, as another person if there can be one, and `text` in reply. Return both."""
        raise NotImplementedError("say_quoting")

    async def say_under(self, text: str, root: str) -> tuple[Said, Said]:
        """As `say_quoting`, but `text` goes into a thread that `root` opens."""
        raise NotImplementedError("say_under")

    async def say_forwarding(self, original: str) -> Said:
        """Forward someone else's message with the text `original`, and add no comment."""
        raise NotImplementedError("say_forwarding")

    async def edit_said(self, said: Said, text: str) -> None:
        """Have its sender change the text of a message from `say`."""
        raise NotImplementedError("edit_said")

    async def delete_said(self, said: Said) -> None:
        """Delete a message from `say`, as its sender or a moderator would."""
        raise NotImplementedError("delete_said")

    def choices(self, chat_id: str) -> Sequence[str]:
        """Return the labels of the buttons that the chat shows now, oldest first."""
        raise NotImplementedError("choices")

    async def click(self, chat_id: str, label: str, sender_id: str) -> None:
        """Click the chat's newest button with that label, as the person with that id from a `Said`."""
        raise NotImplementedError("click")

    async def wait_for(
        self, chat_id: str, condition: Callable[[Sequence[Seen]], object] = bool, patience: float = PATIENCE
    ) -> Sequence[Seen]:
        """Return what is `seen` in the chat once it meets `condition`: by default, once there is anything."""
        deadline = anyio.current_time() + patience
        while not condition(seen := await self.seen(chat_id)):
            if anyio.current_time() > deadline:
                raise GaveUp(f"after {patience:g} s the chat {chat_id!r} shows {seen!r:.600}")
            await anyio.sleep(POLL_INTERVAL)
        return seen


class WebhookDriver(Driver):
    """For a platform that calls the bot: `say` builds a signed request, and awaits `deliver` with it."""

    #: Set by whoever runs the channel. It takes a request to the plugin's hook, or to the router's listener.
    deliver: Callable[[WebhookRequest], Awaitable[WebhookResponse]]
    #: The header that proves who sent a request.
    signature_header: str

    async def wait_until_listening(self) -> None:
        """Whoever sets `deliver` knows when the listener is up."""

    @abstractmethod
    def sign_wrongly(self, request: WebhookRequest) -> WebhookRequest:
        """Return the request with a well-formed signature that was made with another key."""

    def redelivery(self, request: WebhookRequest) -> WebhookRequest:
        """Return the request as the platform would send it a second time."""
        return request

    async def say_batch(self, texts: Sequence[str]) -> Sequence[Said]:
        """Deliver several DMs in one request."""
        raise NotImplementedError("say_batch")
