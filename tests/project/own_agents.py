"""The files of docs/own-agent.md, in a real router."""

from manual import save_files

from router_core.testing import Harness

PAGE = "docs/own-agent.md"


def harness_with(target, folder, **options):
    save_files(PAGE, folder)
    chat = Harness(**options)
    chat.router.set_agent("python", {"target": str(folder / target)})
    return chat
