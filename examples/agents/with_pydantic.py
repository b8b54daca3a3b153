"""An agent on pydantic-ai: `target = "with_pydantic:Bot"`.

Copy it beside agent.py and tools.py, and write your model's name for MODEL.
"""

import pydantic_ai as ai
from agent import Agent
from tools import tools_for

agent = ai.Agent("openai-chat:MODEL")
forms = {"user": ai.ModelRequest.user_text_prompt, "assistant": lambda t: ai.ModelResponse([ai.TextPart(t)])}


class Bot(Agent):
    async def answer(self, turn, messages):
        history = [forms[message["role"]](message["content"]) for message in messages]
        tools, usage = ai.FunctionToolset(tools_for(turn)), ai.RunUsage()
        try:
            return (await agent.run(message_history=history, toolsets=[tools], usage=usage)).output
        finally:
            turn.report_usage(usage.input_tokens, usage.output_tokens)
