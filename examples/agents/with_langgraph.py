"""An agent on LangGraph: `target = "with_langgraph:Bot"`.

Copy it beside agent.py and tools.py, and write your model's name for MODEL.

`create_agent` builds the usual graph of a model and its tools. A graph of your own fits here if each step
adds one reply, or tools' results, to `messages`. Otherwise call `report_usage` in the nodes that ask a model.
"""

from agent import Agent
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from tools import tools_for

model = ChatOpenAI(model="MODEL")


class Bot(Agent):
    async def answer(self, turn, messages):
        graph = create_agent(model, tools_for(turn)).with_config(recursion_limit=20)
        async for state in graph.astream({"messages": messages}, stream_mode="values"):
            if usage := getattr(last := state["messages"][-1], "usage_metadata", None):
                turn.report_usage(usage["input_tokens"], usage["output_tokens"])
        return str(last.text)
