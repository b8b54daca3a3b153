"""A store with a verb of its own, which uses its host as it is created."""

from channel_sdk import Action, StoreManifest, Verb, hookimpl
from router_core.stores.memory import MemoryStore


@hookimpl
def manifest():
    return StoreManifest(api_version=2)


@hookimpl
def describe_verbs():
    return [Verb("fill-vault", "Fill it", [Action("from", "Read a file", ["file"])])]


@hookimpl
def create(host):
    host.add_secret("vault-password")
    return Vault()


class Vault(MemoryStore):
    @hookimpl
    async def run_verb(self, verb, action, arguments):
        return f"{verb} {action} {arguments['file']}"
