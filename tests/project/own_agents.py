"""The agents of examples/agents, in a real router."""

import shutil

from manual import ROOT

from router_core.testing import Harness

PAGE = "docs/own-agent.md"
AGENTS = ROOT / "examples/agents"


def harness_with(target, folder, **options):
    shutil.copytree(AGENTS, folder, dirs_exist_ok=True)
    chat = Harness(**options)
    chat.router.set_agent("python", {"target": str(folder / target)})
    return chat
