"""What a model is shown of replies, threads, edits and deletes: real Synapse, and the real command."""

from contextlib import asynccontextmanager
from functools import partial

import anyio
import attrs
import pytest
from fake_chat_endpoint import FakeEndpoint
from matrix_driver import open_driver
from matrix_people import SecretChat, edit, in_thread, reply, text
from served import PATIENCE, listening, serve

from channel_sdk.testing import eventually

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]


class Model(FakeEndpoint):
    """Answers "answer 1", "answer 2" and so on, once `is_free` is set."""

    def __init__(self):
        super().__init__()
        self.key = ""
        self.is_free = anyio.Event()
        self.is_free.set()
        #: The last message of each request, as it arrives.
        self.prompts = []
        self.rule = lambda _: None if self.script else self.says(f"answer {len(self.requests)}")

    async def complete(self, request):
        self.prompts.append((await request.json())["messages"][-1]["content"])
        await self.is_free.wait()
        return await super().complete(request)


@attrs.define
class Scene:
    driver: object
    router: object
    model: Model
    room: str
    #: How Mara sends, and how the bot's messages are read.
    send: object
    read: object
    _commands: int = 0

    async def ask(self, words):
        return await self.send(self.driver.addressed(words))

    async def shown(self, words, count=1):
        with anyio.fail_after(PATIENCE):
            while sum(words in content["body"] for content in await self.read()) < count:
                await anyio.sleep(0.05)

    async def answer(self, number):
        """Return the prompt of the request with that number, once the room shows its answer."""
        await self.shown(f"answer {number}")
        return self.model.prompts[number - 1]

    async def keep_busy(self):
        self.model.is_free = anyio.Event()
        await self.ask("take your time")
        await eventually(lambda: self.model.prompts, "the first request", PATIENCE)

    async def settle(self):
        """A chat's messages are handled in order, so a command's answer means that all before it were."""
        self._commands += 1
        await self.send("/whoami")
        await self.shown(self.driver.mara.id, self._commands)

    async def restart(self):
        await self.router.stop()
        await self.router.start()
        await listening(self.router, "matrix", self.driver)


@asynccontextmanager
async def open_scene(folder, encrypted=False, history=None):
    async with open_driver() as driver, Model() as model:
        room, mara = await driver.room("group"), driver.mara

        async def read():
            return [event["content"] for event in await mara.timeline(room, driver.bot)]

        if history:
            await history(driver)
        agent = {"use": "openai", "model": "small", "base_url": f"{model.url}/v1"}
        async with serve(folder, {"matrix": driver}, agent=agent) as router:
            scene = Scene(driver, router, model, room, partial(mara.send, room), read)
            if encrypted:
                chat = await SecretChat(mara, driver.bot, room).begin()
                await chat.share_key()
                scene.send, scene.read = chat.send, chat.read
            yield scene
            await router.stop()
            assert "Traceback" not in router.log


async def test_a_reply_and_a_thread_show_messages_that_the_router_never_heard(tmp_path):
    earlier = {}

    async def history(driver):
        room, jun = await driver.room("group"), await driver.jun()
        await jun.call("PUT", f"profile/{jun.id}/displayname", {"displayname": "Jun"})
        earlier["claim"] = await jun.send(room, "2 + 2 < 3")
        earlier["root"] = await jun.send(room, "the disk is at 19%")
        await jun.send(room, edit(text("the disk is at 91%"), earlier["root"]))

    async with open_scene(tmp_path, history=history) as scene:
        await scene.send(reply(scene.driver.addressed("is this right?"), earlier["claim"]))
        prompt = await scene.answer(1)
        assert '<quoted sender="Jun">2 + 2 &lt; 3</quoted>' in prompt
        assert "is this right?" in prompt.partition("</quoted>")[2]

        await scene.send(in_thread(scene.driver.addressed("why?"), earlier["root"], latest=earlier["claim"]))
        prompt = await scene.answer(2)
        assert '<quoted sender="Jun" thread_root="true">the disk is at 91%</quoted>' in prompt
        assert prompt.count("<quoted") == 1
        assert (await scene.driver.seen(scene.room))[-1].thread_id == earlier["root"]


@pytest.mark.parametrize("encrypted", [False, True], ids=["plain", "encrypted"])
async def test_edits_of_talk_of_an_answered_request_and_one_that_adds_the_mention(tmp_path, encrypted):
    async with open_scene(tmp_path, encrypted) as scene:
        addressed = scene.driver.addressed
        talk = await scene.send("lunch at noon")
        await scene.send(edit(text("lunch at one"), talk))
        question = await scene.ask("when is lnuch?")
        prompt = await scene.answer(1)
        assert (prompt.count("lunch at one"), "noon" in prompt) == (1, False)

        await scene.send(edit(addressed("when is lunch?"), question))
        forgot = await scene.send(reply(text("and where?"), talk))
        await scene.send(edit(addressed("and where is that?"), forgot))
        prompt = await scene.answer(2)
        assert ">lunch at one</quoted>" in prompt
        assert (prompt.count("and where"), "when is lunch" in prompt) == (1, False)
        assert "and where is that?" in prompt

        await scene.send(edit(addressed("and where is that, please?"), forgot))
        await scene.ask("thanks")
        prompt = await scene.answer(3)
        assert ("thanks" in prompt, "please" in prompt) == (True, False)


async def test_after_a_restart_a_typo_fix_starts_nothing_and_a_new_mention_is_answered_in_thread(tmp_path):
    async with open_scene(tmp_path) as scene:
        question = await scene.ask("waht time is it?")
        await scene.answer(1)
        root = await scene.send("the disk is full")
        talk = await scene.send(in_thread(text("since when?"), root))
        await scene.settle()
        await scene.restart()

        await scene.send(edit(scene.driver.addressed("what time is it?"), question))
        await scene.send(edit(scene.driver.addressed("since when, exactly?"), talk))
        prompt = await scene.answer(2)
        assert 'thread_root="true">the disk is full</quoted>' in prompt
        assert (prompt.count("since when"), "exactly" in prompt) == (1, True)
        assert (await scene.driver.seen(scene.room))[-1].thread_id == root
        await scene.ask("thanks")
        assert "thanks" in await scene.answer(3)
        assert not any("what time" in prompt for prompt in scene.model.prompts)


async def test_a_waiting_request_is_read_as_edited(tmp_path):
    async with open_scene(tmp_path) as scene:
        await scene.keep_busy()
        waiting = await scene.ask("book the red room")
        await scene.send(edit(scene.driver.addressed("book the blue room"), waiting))
        await scene.settle()
        scene.model.is_free.set()
        prompt = await scene.answer(2)
        assert (prompt.count("book the blue room"), "red room" in prompt) == (1, False)


async def test_deleted_talk_and_a_deleted_waiting_request_never_reach_the_model(tmp_path):
    async with open_scene(tmp_path) as scene:
        await scene.keep_busy()
        for event_id in (await scene.send("my password"), await scene.ask("never mind")):
            await scene.settle()
            await scene.driver.mara.redact(scene.room, event_id)
        await scene.settle()
        scene.model.is_free.set()
        await scene.answer(1)
        await scene.ask("next")
        assert "next" in await scene.answer(2)
        assert not any(words in str(scene.model.requests) for words in ("my password", "never mind"))


async def test_deleting_a_running_request_stops_it(tmp_path):
    async with open_scene(tmp_path) as scene:
        scene.model.script = [["hang"]]
        running = await scene.ask("never mind")
        await eventually(lambda: scene.model.requests, "the request", PATIENCE)
        await scene.driver.mara.redact(scene.room, running)
        with anyio.fail_after(PATIENCE):
            await scene.model.hung_up.wait()
        await scene.ask("next")
        assert "next" in await scene.answer(2)
        assert "never mind" not in str(scene.model.requests[1])
        assert [seen.text for seen in await scene.driver.seen(scene.room)] == ["answer 2"]


async def test_a_request_that_an_edit_made_is_stopped_by_deleting_the_original(tmp_path):
    async with open_scene(tmp_path) as scene:
        scene.model.script = [["hang"]]
        talk = await scene.send("never mind")
        await scene.send(edit(scene.driver.addressed("never mind"), talk))
        await eventually(lambda: scene.model.requests, "the request", PATIENCE)
        await scene.driver.mara.redact(scene.room, talk)
        with anyio.fail_after(PATIENCE):
            await scene.model.hung_up.wait()
