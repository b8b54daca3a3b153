"""The stages `output_filter` and `file_filter`, and what they are told of whom a text or a file is for."""

from collections.abc import Sequence

import attrs

from channel_sdk import Allow, Attachment, AttachmentRefused, ChannelMessage, Direction, Role, Step, TextKind
from channel_sdk.tags import strip_internal_tags
from router_core.clock import Clock, in_seconds
from router_core.engine.layers import Layers
from router_core.engine.services import Current
from router_core.model.jobs import Address
from router_core.model.labels import NO_LABELS, Labels
from router_core.plugins.errors import Log
from router_core.rules.files import clean_filename, clean_media_type

#: The layers' answers on files that are kept for one turn's entry in the decision log.
MAX_FILE_STEPS = 100


@attrs.define
class Recipient:
    """A send keeps only `address`. `message` is the one that is answered."""

    address: Address
    message: ChannelMessage | None = None
    role: Role = Role.USER
    labels: Labels = NO_LABELS
    file_steps: Sequence[Step] = ()

    @classmethod
    def of(
        cls, trace: str, message: ChannelMessage, role: Role = Role.USER, labels: Labels = NO_LABELS
    ) -> "Recipient":
        return cls(Address.answering(trace, message), message, role, labels)

    def note(self, *steps: Step) -> None:
        """Past the limit, the answers that say least go first."""
        self.file_steps = kept = [*self.file_steps, *steps]
        while len(kept) > MAX_FILE_STEPS:
            kept.remove(min(kept, key=lambda step: (step.result != "allowed", bool(step.detail))))


@attrs.define
class Filtered:
    """`text` is None if it may not be sent. Then `refusal` says why, and `notice` goes in its place."""

    text: str | None
    steps: Sequence[Step] = ()
    refusal: str | None = None
    notice: str = ""


class FileStopped(AttachmentRefused):
    def __init__(self, reason: str, notice: str | None) -> None:
        super().__init__(reason)
        self.notice = notice


class Filters:
    def __init__(self, current: Current, clock: Clock, log: Log) -> None:
        self._current, self._clock, self._log, self._now = current, clock, log, in_seconds(clock)

    async def text(
        self, text: str, to: Recipient, kind: TextKind = "reply", *, partial: bool = False
    ) -> Filtered:
        """A notice may quote the text, so later filters judge it too."""
        pipeline, steps, refusal = self._current.of(to.address.chat_id), list[Step](), None
        layers = Layers(pipeline, self._clock, self._log, None if partial else self._now())
        hook, about = "filter_partial" if partial else "filter_response", self._about(to)
        for layer in pipeline.stages["output_filter"]:
            if partial and not layer.options.enforce:
                continue
            verdict, step = await layers.verdict(layer, hook, {"text": text, "kind": kind, **about})
            steps.append(step)
            if isinstance(verdict, Allow) or not layer.options.enforce:
                new_text = verdict.content if isinstance(verdict, Allow) and layer.options.enforce else None
            elif verdict.reply and not refusal and not partial:
                new_text, refusal, kind = verdict.reply, self._log.clean(str(step)), "notice"
            else:
                return Filtered(None, steps, refusal or self._log.clean(str(step)))
            if new_text is not None and new_text != text:  # a change can splice a tag together
                text = strip_internal_tags(new_text, pipeline.policy.options.internal_tags)
        return Filtered(None, steps, refusal, text) if refusal else Filtered(text, steps)

    async def file(
        self, file: Attachment, direction: Direction, to: Recipient, message: ChannelMessage | None
    ) -> Attachment:
        """Return the file as the layers left it, or raise `FileStopped`."""
        pipeline = self._current.of(to.address.chat_id)
        layers = Layers(pipeline, self._clock, self._log, self._now())
        for layer in pipeline.stages["file_filter"]:
            offered = {"attachment": file, "direction": direction, "message": message, **self._about(to)}
            verdict, step = await layers.verdict(layer, layer.hook, offered)
            to.note(step)
            if not layer.options.enforce:
                continue
            if not isinstance(verdict, Allow):
                raise FileStopped(self._log.clean(f"the file is refused, since {step}"), verdict.reply)
            if verdict.labels:
                to.labels = to.labels.plus(verdict.labels)
            if new := verdict.attachment:
                name = new.filename if new.filename == file.filename else clean_filename(new.filename)
                caption = file.caption if new.caption is None else new.caption
                file = Attachment(name, clean_media_type(new.media_type), bytes(new.data), caption)
        return file

    def _about(self, to: Recipient) -> dict[str, object]:
        return {
            "channel_id": self._current.pipeline.policy.channel.id,
            "chat_id": to.address.chat_id,
            "is_group": to.message is None or to.message.is_group,
            "reply_to": to.message,
            "role": to.role,
            "labels": to.labels.all,
        }
