"""All that a Channel Router plugin imports. The hooks are specified in `channel_sdk.hookspecs`."""

__version__ = "0.2.0"

from channel_sdk._audit import Audit, ChannelPolicy
from channel_sdk._backlog import Backlog
from channel_sdk._bounded import BoundedDict
from channel_sdk._commands import Action, ChatCommand, Verb
from channel_sdk._errors import (
    AttachmentRefused,
    AttachmentsUnsupported,
    ChannelRouterError,
    FatalError,
    HoldLost,
    NoAnswer,
    PermanentError,
    TemporaryError,
    UsageError,
)
from channel_sdk._events import (
    Decision,
    Event,
    Outcome,
    SendEnded,
    SendResult,
    Step,
    StepResult,
    ToolDecided,
    ToolResult,
    TurnEnded,
    TurnResult,
)
from channel_sdk._host import Host, Storage
from channel_sdk._manifests import (
    AgentManifest,
    ChannelManifest,
    LayerManifest,
    ObserverManifest,
    ReplyLimits,
    StoreManifest,
    WhenBusy,
)
from channel_sdk._markup import LengthUnit, Markup, Piece
from channel_sdk._messages import (
    Attachment,
    ChannelMessage,
    Emit,
    InboundAttachment,
    InboundMessage,
    Json,
    Quote,
)
from channel_sdk._pacing import Backoff, Pacer
from channel_sdk._questions import Choice, Post
from channel_sdk._recent import RecentMessages
from channel_sdk._reconnecting import Reconnector
from channel_sdk._secret import Secret
from channel_sdk._skipping import skipping_unreadable
from channel_sdk._split import split_message, text_length
from channel_sdk._store import Changes, Holdings, Job, StoredValue, StoreSummary, select_records
from channel_sdk._tools import Approver, Ask, ToolCall, ToolVerdict, strictest
from channel_sdk._turn import Turn
from channel_sdk._verdicts import Allow, Direction, Purpose, Role, Source, Stop, TextKind, Verdict
from channel_sdk._webhooks import WebhookRequest, WebhookResponse
from channel_sdk.hookspecs import hookimpl

__all__ = [
    "Action",
    "AgentManifest",
    "Allow",
    "Approver",
    "Ask",
    "Attachment",
    "AttachmentRefused",
    "AttachmentsUnsupported",
    "Audit",
    "Backlog",
    "Backoff",
    "BoundedDict",
    "Changes",
    "ChannelManifest",
    "ChannelMessage",
    "ChannelPolicy",
    "ChannelRouterError",
    "ChatCommand",
    "Choice",
    "Decision",
    "Direction",
    "Emit",
    "Event",
    "FatalError",
    "HoldLost",
    "Holdings",
    "Host",
    "InboundAttachment",
    "InboundMessage",
    "Job",
    "Json",
    "LayerManifest",
    "LengthUnit",
    "Markup",
    "NoAnswer",
    "ObserverManifest",
    "Outcome",
    "Pacer",
    "PermanentError",
    "Piece",
    "Post",
    "Purpose",
    "Quote",
    "RecentMessages",
    "Reconnector",
    "ReplyLimits",
    "Role",
    "Secret",
    "SendEnded",
    "SendResult",
    "Source",
    "Step",
    "StepResult",
    "Stop",
    "Storage",
    "StoreManifest",
    "StoreSummary",
    "StoredValue",
    "TemporaryError",
    "TextKind",
    "ToolCall",
    "ToolDecided",
    "ToolResult",
    "ToolVerdict",
    "Turn",
    "TurnEnded",
    "TurnResult",
    "UsageError",
    "Verb",
    "Verdict",
    "WebhookRequest",
    "WebhookResponse",
    "WhenBusy",
    "hookimpl",
    "select_records",
    "skipping_unreadable",
    "split_message",
    "strictest",
    "text_length",
]
