"""An agent that reports after its turn has ended: `target = "builds:Builder"`.

A task does not survive a restart. For a job that must, run `channel-router send` from its script.
"""

import asyncio


async def build():
    await asyncio.sleep(60)
    return "The build has passed."


class Builder:
    def __init__(self, host):
        self.host, self.job = host, None

    async def respond(self, turn):
        if self.job and not self.job.done():
            return "A build is running already."
        self.job = asyncio.create_task(self.report(turn.message))
        return "Building. I will report here."

    async def report(self, message):
        try:
            if not await self.host.post(message, await build()):
                self.host.logger.warning("the report was not sent")
        except Exception:
            self.host.logger.exception("the build or its report failed")

    async def stop(self):
        if self.job:
            self.job.cancel()
