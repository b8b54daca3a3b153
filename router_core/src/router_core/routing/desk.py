"""What all the turns of one held channel work with."""

import anyio
import attrs

from router_core.delivery.outbox import Outbox
from router_core.delivery.workplace import Workplace
from router_core.replying.replies import Replies
from router_core.routing.erasure import Erasure


@attrs.define
class Desk:
    place: Workplace
    replies: Replies
    outbox: Outbox
    erasure: Erasure
    #: The confirmations that are waiting. None once the router is stopping.
    questions: set[anyio.CancelScope] | None = attrs.Factory(set)

    def refuse_questions(self) -> None:
        for question in self.questions or ():
            question.cancel()
        self.questions = None
