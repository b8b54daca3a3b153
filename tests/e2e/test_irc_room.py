"""A plain client and the real command, on two real IRC servers."""

import irc_driver
import irc_server
import pytest
from served import PATIENCE, serve

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]


@pytest.mark.parametrize("server", [irc_server.inspircd, irc_server.ngircd], ids=["inspircd", "ngircd"])
async def test_background_is_buffered_a_mention_is_answered_and_hangul_comes_back_whole(server, tmp_path):
    with irc_driver.populated(server) as people:
        async with irc_driver.open_driver(people) as room, serve(tmp_path, {"irc": room}) as router:
            await room.say("disk is at 91%", place="group")
            await room.say("since when?", place="group")
            await room.say("context", place="group", mention=True)
            seen = await room.wait_for(room.room, patience=PATIENCE)
            assert [message.text for message in seen] == ["earlier: disk is at 91% / since when?"]

            await room.say("repeat 300 한", place="group", mention=True)
            seen = await room.wait_for(
                room.room, lambda seen: sum(message.text.count("한") for message in seen) >= 300, PATIENCE
            )
            assert len(seen) > 2
            assert "".join(message.text for message in seen[1:]) == "한" * 300

            # Services must not obey a line of the help, and a person must be able to copy its command.
            await room.say("!help", place="group", mention=True)
            seen = await room.wait_for(room.room, lambda seen: "!help" in seen[-1].text, PATIENCE)
            [command] = [message.text.partition(" ")[0] for message in seen if "!new" in message.text]
            assert command == "\u200b!new"
            await room.say(command, place="group", mention=True)
            await room.wait_for(room.room, lambda seen: "new conversation now" in seen[-1].text, PATIENCE)
            await router.stop()
