"""The platform's side of a channel test: what people do there, and what they see."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from types import MappingProxyType
from typing import Any, Literal, TypeAlias

import anyio
import attrs

from channel_sdk import Attachment, WebhookRequest, WebhookResponse
from channel_sdk.testing._waiting import PATIENCE, POLL_INTERVAL, WaitTimedOut

#: A thread is in a group, or in a DM if the platform has no groups.
Place: TypeAlias = Literal["dm", "group", "thread"]
#: A person, some other bot, or the account that the channel itself uses.
Speaker: TypeAlias = Literal["user", "bot", "self"]

#: What a driver may name in `lacks`. `Driver`'s docstring describes each.
FEATURES = (
    "dms",
    "groups",
    "threads",
    "mentions",
    "idle_talk",
    "bots",
    "own_messages",
    "line_breaks",
    "mass_mentions",
    "throttling",
    "missing_chats",
    "credentials",
    "acks",
    "links",
    "webhooks",
    "signed_bodies",
    "batches",
    "outages",
    "malformed_events",
    "claimed_times",
    "quotes",
    "forwards",
    "thread_roots",
    "edits",
    "deletes",
    "buttons",
    "group_buttons",
    "operator_sends",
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
    """One message from the bot, as a reader sees it: markup and escapes are read, and edits applied.

    `pings` lists whom the text notified, in any spelling. The person being answered does not count.
    """

    text: str = ""
    thread_id: str | None = None
    files: Sequence[Attachment] = ()
    pings: Sequence[str] = ()


class Driver(ABC):
    """Plays the people on a platform, real or fake. It never touches the plugin, which may run elsewhere.

    Write `settings`, `wait_until_listening`, `say` and `seen`. Supply each feature below, or name it in
    `lacks`. A feature that is neither supplied nor named fails its checks, unless it is optional.

    An error in the driver, a failed `assert` included, is reported as the driver's, with its file and line.
    Three failures stay the plugin's: an error of `handle_webhook` that passes through `deliver`, a wait in
    `wait_until_listening` or `wait_for` that times out, and a violation that a `FakeServer` records.

    Features:
        dms: One-to-one chats: `place="dm"` of `say`.
        groups: Group chats: `place="group"`.
        threads: Threads: `place="thread"`.
        mentions: A way to mention the bot in a group: `mention=True`.
        idle_talk: Group messages reach the bot without a mention.
        bots: Other bots' messages reach the bot, marked as such: `speaker="bot"`.
        own_messages: The bot's own messages come back to it: `speaker="self"`.
        line_breaks: Messages of more than one line, or one message for each line.
        mass_mentions: Text that pings everyone: `mass_mention`, if the default lacks its spelling.
        throttling: A send can be refused as too fast: `throttle`.
        missing_chats: A send to a chat that does not exist is refused: `missing_chat_id`.
        credentials: Wrong credentials are refused: `wrong_credentials`.
        acks: A message that was not acknowledged, or lies past the cursor, comes again after a restart.
        links: A connection that can drop: `drop_link`.
        webhooks: With these settings, messages come by webhook: subclass `WebhookDriver`.
        signed_bodies: A webhook's signature covers its body.
        batches: One webhook can carry several messages: `say_batch`.

    Optional features, whose checks are skipped with the name of the member to add:
        outages: A send can fail because the platform is down: `simulate_outage`.
        malformed_events: An event can lack what a message needs: `say_malformed`.
        claimed_times: A sender can choose a message's time, as with a mail's `Date`: `say_claiming_time`.
        quotes: A message can reply to another: `say_quoting`.
        forwards: A forwarded message is marked as one: `say_forwarding`.
        thread_roots: A thread opens with a message that the bot can look up: `say_under`.
        edits: The bot is told of an edit: `edit_said`.
        deletes: The bot is told of a delete: `delete_said`.
        buttons: A message can have buttons: `choices` and `click`.
        group_buttons: So can a message in a group. Without them, a question must still arrive there as text.
        operator_sends: The platform has a rule on sends that answer no message: `speaks_first`.

    Attributes:
        lacks: The features that the platform or this driver cannot offer, each with the reason.
        wrong_credentials: Settings that replace some of `settings`, and that the platform refuses.
        missing_chat_id: A well-formed id of a chat that does not exist.
        speaks_first: True if, with these settings, the platform takes a message that answers none, such as
            one from `channel-router send`. False if the channel must refuse it.
        mass_mention: Text that would ping everyone, if it were sent unchanged.
        sample_file: A file that the platform carries both ways. The default is a PDF with every byte value.
        own_loggers: Loggers of the platform's side, which may see secrets.
    """

    lacks: Mapping[str, str] = MappingProxyType({})
    wrong_credentials: Mapping[str, Any] | None = None
    missing_chat_id: str | None = None
    speaks_first: bool | None = None
    mass_mention: str = "@everyone @here @channel @all @room <!channel>"
    sample_file: Attachment = Attachment("sample.pdf", "application/pdf", b"%PDF\r\n" + bytes(range(256)) * 8)
    own_loggers: Sequence[str] = ("aiohttp.access", "aiohttp.server")

    @property
    @abstractmethod
    def settings(self) -> Mapping[str, Any]:
        """The channel's table of the configuration, in plain TOML values."""

    @abstractmethod
    async def wait_until_listening(self) -> None:
        """Return once a message would reach the bot. Called again after a dropped connection or a restart."""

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
        """Post a message, without waiting for the bot to take it. `mention` adds a native mention of it.

        A thread is in a group, or in a DM if the platform has no groups. The speaker is a person, another
        bot, or the channel's own account.
        """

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
        """Post a message that reaches the bot, with `time` in every field that its sender can choose."""
        raise NotImplementedError("say_claiming_time")

    async def say_quoting(self, text: str, original: str) -> tuple[Said, Said]:
        """Post `original`, as another person if there can be one, and `text` in reply.

        Return a `Said` for each, in that order. If the platform does not name a quote's author, give the
        first `sender_id=""`. In a group, the checks of buttons have that other person click too.
        """
        raise NotImplementedError("say_quoting")

    async def say_under(self, text: str, root: str) -> tuple[Said, Said]:
        """As `say_quoting`, but `text` goes into a thread that `root` opens."""
        raise NotImplementedError("say_under")

    async def say_forwarding(self, original: str) -> Said:
        """Forward someone else's message with the text `original`, and add no comment."""
        raise NotImplementedError("say_forwarding")

    async def edit_said(self, said: Said, text: str) -> None:
        """Have its sender change the text of a message from `say`. Keep a mention that the bot needs."""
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
                raise WaitTimedOut(f"after {patience:g} s the chat {chat_id!r} shows {seen!r:.600}")
            await anyio.sleep(POLL_INTERVAL)
        return seen


class WebhookDriver(Driver):
    """For a platform that calls the bot: `say` builds a signed request, and awaits `deliver` with it.

    It needs no `wait_until_listening`, and need not name `acks` or `links` in `lacks`. Write `settings`,
    `say`, `seen` and `sign_wrongly`, and set `signature_header`. To serve the platform's API for sends too,
    also subclass `server.FakeServer`.

    Attributes:
        deliver: Takes a request to the channel. The kit sets it. An end-to-end test sets one that posts to
            the router's listener.
        signature_header: The header that proves who sent a request.
    """

    deliver: Callable[[WebhookRequest], Awaitable[WebhookResponse]]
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
        """Deliver several DMs in one request, and return a `Said` for each."""
        raise NotImplementedError("say_batch")
