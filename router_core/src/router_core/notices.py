"""All that the router itself says in a chat. None of it has internals."""

AGENT_FAILED = "Sorry, I could not answer that. Please try again."
INTERRUPTED = (
    "I was interrupted while acting on your request. Please check how far I got before asking again."
)
FAILED_AFTER_ACTING = (
    "I failed, but may have acted on your request. Please check how far I got before asking again."
)
MAY_HAVE_ACTED = "I may have acted on your request. Please check how far I got before asking again."
QUESTION_ENDED = "My settings have changed, so I take my open question as declined."
AWAITING_APPROVAL = "I have asked for approval in another chat, and am waiting for the answer."
#: Followed by one of the next three.
NOT_ASKED = "I could not ask for approval, so the answer is no: "
QUESTION_TOO_LONG = "the question is too long to show whole"
QUESTION_HIDDEN = "part of the question would be hidden, as a secret is"
QUESTION_UNDELIVERED = "the question could not be delivered"
SET_ASIDE = "Sorry, I could not finish that message, and have set it aside."
OVERLOADED = "I have too many messages waiting, and will miss some. Please try again later."
DAILY_CAP = "I have reached my limit for today. Please try again tomorrow."
#: In the words of the default sanitizer, whose limit is lower.
MESSAGE_TOO_LONG = "That message is too long for me to read. Please send a shorter one."
TOO_LONG = "My reply was too long to send."
SENT_AS_FILE = "My reply is long, so here it is as a file."
CUT = "[cut: the reply was too long]"
#: Replaces a streamed message that the final text has no use for, since not every platform can delete one.
WITHDRAWN = "…"

NEW_SESSION = "This is a new conversation now."
STOPPED = "Stopped."
NOTHING_TO_STOP = "I am not working on anything here."
NOT_YOURS_TO_STOP = "Only the person who asked, or an admin, can stop that."
ADMINS_ONLY = "That command is for admins."
COMMAND_FAILED = "Sorry, that command failed."
