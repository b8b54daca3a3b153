"""Steps that several tests take on a bench."""

from fake_msteams import DM


async def status_with(bench, token):
    return await bench.driver.post(bench.driver.activity(text="hello"), token)


async def hear(bench, chat_id=DM, **fields):
    before = len(bench.emitted)
    await bench.driver.post(bench.driver.activity("message", chat_id, **fields))
    return bench.emitted[before]


async def offer(bench, file=None):
    """Return the id of a card that nobody has answered."""
    bench.driver.accepts_files = False
    return await bench.send(
        "send_attachment", await bench.hear(), attachment=file or bench.driver.sample_file
    )


async def files_shown(bench, chat_id=DM):
    return [file.data for seen in await bench.driver.seen(chat_id) for file in seen.files]


async def stored_files(bench):
    return [key for key in await bench.host.storage.items() if not key.startswith("chat:")]
