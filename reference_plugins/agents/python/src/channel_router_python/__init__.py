"""An agent that is the operator's own function or object, with no package around it."""

__version__ = "0.2.0"

from pathlib import Path

import attrs

from channel_router_python._hooks import agent_of
from channel_router_python._importing import hidden_modules, load
from channel_router_python._target import BadTarget, Target
from channel_sdk import AgentManifest, Audit, Host, hookimpl


def _well_formed(_: object, __: object, path: Path) -> None:
    Target.parse(path)


@attrs.frozen
class Config:
    #: `module:object`, such as "agent:Agent" for the class `Agent` in agent.py beside this file.
    #: docs/own-agent.md has one to start from.
    target: Path = attrs.field(validator=_well_formed)  # a Path, so that it comes with that file's folder


@hookimpl
def manifest() -> AgentManifest:
    return AgentManifest(api_version=1, config_type=Config)


@hookimpl
def create(config: Config, host: Host) -> object:
    target = Target.parse(config.target)
    try:
        return agent_of(load(target), host)
    except BadTarget as error:
        raise BadTarget(f'target "{target}": {error}') from None
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise BadTarget(f'target "{target}": {target.explain(error)}') from error


@hookimpl
def audit_setup(config: Config) -> Audit:
    return Audit(warnings=hidden_modules(Target.parse(config.target)))
