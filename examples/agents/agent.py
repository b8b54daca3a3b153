# agent.py
class Agent:
    def __init__(self, host):
        self.host = host

    async def respond(self, turn):
        history = await self.host.storage.get(turn.session_id) or []
        messages = [*history, {"role": "user", "content": turn.prompt}]
        reply = await self.answer(turn, messages)
        messages.append({"role": "assistant", "content": reply})
        while len(str(messages)) > 50_000:
            del messages[:2]
        await self.host.storage.set(turn.session_id, messages, ttl=30 * 24 * 3600)
        return reply

    async def answer(self, turn, messages):
        return f"That was message {len(messages) // 2 + 1} of this conversation."

    async def forget_session(self, session_id):
        await self.host.storage.delete(session_id)
