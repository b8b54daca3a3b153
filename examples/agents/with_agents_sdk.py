"""An agent on the OpenAI Agents SDK: `target = "with_agents_sdk:Bot"`.

Copy it beside agent.py and tools.py, and write your model's name for MODEL.

By default the library uploads a trace of each run to OpenAI, with the chat's text, and asks OpenAI to store
each response. `private` turns both off.
"""

import agents
from agent import Agent
from openai import AsyncOpenAI
from tools import tools_for

model = agents.OpenAIChatCompletionsModel("MODEL", AsyncOpenAI())
private = agents.RunConfig(tracing_disabled=True, model_settings=agents.ModelSettings(store=False))


class Bot(Agent, agents.RunHooks):
    async def answer(self, turn, messages):
        agent = agents.Agent("bot", model=model, tools=[agents.function_tool(t) for t in tools_for(turn)])
        result = await agents.Runner.run(agent, messages, context=turn, hooks=self, run_config=private)
        return result.final_output

    async def on_llm_end(self, context, agent, response):
        context.context.report_usage(response.usage.input_tokens, response.usage.output_tokens)
