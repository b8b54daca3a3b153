import functools
import gettext

from opsdroid.connector import Connector, register_event
from opsdroid.core import OpsDroid
from opsdroid.events import Message
from opsdroid.matchers import match_regex
from race import STAGES, TEXT, Tally, race

tally = Tally()


class Stub(Connector):
    @register_event(Message)
    async def send_message(self, message):
        tally.send(message.text)


def behind_a_stage(skill):
    @functools.wraps(skill)
    async def stage(*arguments):
        tally.stages += 1
        await skill(*arguments)

    return stage


async def echo(opsdroid, config, message):
    await message.respond(message.text)


gettext.install("opsdroid")
with OpsDroid(config={}) as droid:
    stub = Stub({"name": "stub"}, opsdroid=droid)
    droid.connectors.append(stub)
    for _stage in range(STAGES):
        echo = behind_a_stage(echo)
    droid.register_skill(match_regex(".*")(echo), {"name": "echo"})

    def exchange():
        return droid.parse(Message(text=TEXT, user="u", user_id="u", target="room", connector=stub))

    droid.eventloop.run_until_complete(race(exchange, tally))
