"""The suite for a channel, with the checks of its lifecycle."""

import attrs

from channel_sdk import FatalError
from channel_sdk.testing._bench import Bench
from channel_sdk.testing._choices import ChoiceChecks
from channel_sdk.testing._conversations import ConversationChecks
from channel_sdk.testing._monitors import watch_blocking, watch_logs, watch_resources
from channel_sdk.testing._operator import OperatorChecks
from channel_sdk.testing._receiving import ReceivingChecks
from channel_sdk.testing._recovery import RecoveryChecks
from channel_sdk.testing._sending import SendingChecks
from channel_sdk.testing._suite import check
from channel_sdk.testing._waiting import expect, unique_word
from channel_sdk.testing._webhooks import WebhookChecks


class ChannelConformance(
    OperatorChecks,
    WebhookChecks,
    RecoveryChecks,
    SendingChecks,
    ChoiceChecks,
    ConversationChecks,
    ReceivingChecks,
):
    """Subclass this with `plugin = "ENTRY_POINT_NAME"` and `open_driver = staticmethod(open_driver)`.

    `open_driver` is an async context manager that yields a `Driver`. It can also be a method.
    """

    @check
    async def test_wrong_credentials_are_fatal(self) -> None:
        """With wrong credentials `start` raises `FatalError`, so `check --connect` finds them.

        Log in in `start`, and turn the platform's refusal into a `FatalError` that says what to change.
        """
        async with self.bench("credentials") as bench:
            expect(await self._log_in_wrongly(bench), "`start` returned")

    async def _log_in_wrongly(self, bench: Bench) -> FatalError | None:
        settings = {**bench.driver.settings, **(bench.driver.wrong_credentials or {})}
        try:
            async with self.create(settings, bench.host).started(self.patience):
                return None
        except FatalError as error:
            return error

    @check
    async def test_reply_is_sent_straight_after_a_restart(self) -> None:
        """A reply that was queued before a restart can be sent as soon as `start` returns.

        Set up sending in `start`, not in `run`, and keep addresses in `metadata` or `host.storage`.
        """
        async with self.bench() as bench:
            async with bench.serving():
                message = await bench.hear()
            async with bench.serving(wait=False):
                await bench.reply(message, word := unique_word())
                await bench.shown(message, word)

    @check
    async def test_event_loop_is_never_blocked(self) -> None:
        """A hook never waits on the event loop's thread, where it would stall every chat.

        Use an async client and `anyio.sleep`, or move the call to `anyio.to_thread.run_sync`.
        """
        async with self.running() as bench:
            with watch_blocking() as calls:
                await bench.converse()
                await _use_optional_hooks(bench)
            expect(not calls, f"it called {', '.join(dict.fromkeys(calls))}")

    @check
    async def test_run_ends_when_cancelled(self) -> None:
        """`run` ends promptly when it is cancelled.

        Catch `Exception`, never `BaseException`, and put a time-out on anything that is shielded.
        """
        async with self.running(hook="run") as bench:
            await bench.hear()

    @check
    async def test_stop_leaves_nothing_open(self) -> None:
        """After `stop`, no task or socket of the channel is left.

        Close clients and cancel tasks in `stop`. An `await` in a cancelled `run` needs a shield to finish.
        """
        async with self.bench() as bench:
            with watch_resources() as resources:
                async with bench.serving():
                    await bench.converse()
                await resources.expect_closed(self.patience)

    @check
    async def test_no_secret_is_shown(self) -> None:
        """No secret reaches a log, a repr, an error or a stored message.

        Keep tokens as `Secret`s, log through `host.logger`, filter a library's own logger, and quote no URL.
        """
        async with self.bench() as bench:
            errors: list[Exception | None] = []
            with watch_logs(bench.driver.own_loggers) as logs:
                async with bench.serving():
                    await bench.converse()
                    if "fetch_attachment" in bench.instance.hooks:
                        await bench.say(unique_word(), file=bench.driver.sample_file)
                        await bench.hear()
                    if bench.driver.missing_chat_id:
                        errors.append(await bench.send_to_missing_chat())
                if bench.driver.wrong_credentials:
                    errors.append(await self._log_in_wrongly(bench))
            stored = [(m, m.metadata, [file.ref for file in m.attachments]) for m in bench.emitted]
            bench.instance.expect_no_secret({"a log": logs, "an error": errors, "a message": stored})


async def _use_optional_hooks(bench: Bench) -> None:
    """Call each in answer to a new message, since some platforms limit the replies to one."""
    hooks, file = bench.instance.hooks, bench.driver.sample_file
    if "send_typing" in hooks:
        await bench.send("send_typing", await bench.hear())
    if "edit_message" in hooks:
        in_group = await bench.hear(bench.place("group"))
        [draft], [final] = [await bench.render(in_group, unique_word()) for _ in range(2)]
        message_id = await bench.send("send_message", in_group, **attrs.asdict(draft))
        await bench.send("edit_message", in_group, message_id=message_id, **attrs.asdict(final))
    if "send_attachment" in hooks:
        await bench.send("send_attachment", await bench.hear(), attachment=file)
    if "fetch_attachment" in hooks:
        carrier = await bench.hear_file()
        offered = {"message": carrier, "attachment": carrier.attachments[0]}
        await bench.call("fetch_attachment", **offered, max_bytes=len(file.data))
