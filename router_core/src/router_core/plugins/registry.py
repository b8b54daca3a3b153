"""The layers and agents that a setup calls for, and from them each channel's policy."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias
from weakref import WeakValueDictionary

import attrs

from channel_sdk import ChannelRouterError, ChatCommand, Role
from channel_sdk.hosting import STAGE_HOOKS, Mistake
from router_core.config.setup import ConfigError, Setup
from router_core.plugins.instances import Instance, Recipe
from router_core.routing.policy import BUILT_IN_COMMANDS, Agent, Layer, Policy

#: Creates an instance. The flag says whether it may act through its host.
Maker: TypeAlias = Callable[[Recipe, bool], Instance]


@attrs.frozen
class Registry:
    setup: Setup
    layers: Mapping[str, Layer] = attrs.Factory(dict)
    agents: Mapping[str, Agent] = attrs.Factory(dict)
    policies: Mapping[str, Policy] = attrs.Factory(dict)
    #: The instances around objects that were handed over, by kind and id, for as long as they are in use.
    _of_objects: WeakValueDictionary[tuple[str, str], Instance] = attrs.Factory(WeakValueDictionary)

    @property
    def instances(self) -> list[Instance]:
        """In the order in which they start."""
        return [layer.instance for layer in self.layers.values()] + [a.instance for a in self.agents.values()]

    def changed_to(self, setup: Setup, make: Maker) -> "Registry":
        """Return the registry for `setup`, or raise `ConfigError`. What is unchanged keeps its state."""
        mistakes: list[Mistake] = []
        layers = dict(self._layers(setup, make, mistakes))
        agents = dict(self._agents(setup, make, mistakes))
        for key, stage, name in setup.listings():
            if name in layers and STAGE_HOOKS[stage] not in layers[name].instance.hooks:
                serves = [other for other, hook in STAGE_HOOKS.items() if hook in layers[name].instance.hooks]
                text = f"the layer {name!r} has no hook {STAGE_HOOKS[stage]}; it serves {', '.join(serves)}"
                mistakes.append(Mistake(key, text))
        built = Registry(setup, layers, agents, {}, self._of_objects)
        policies = {} if mistakes else {name: built._policy(name, mistakes) for name in setup.channels}
        if mistakes:
            raise ConfigError(mistakes, setup.source)
        return attrs.evolve(built, policies=policies)

    def _layers(self, setup: Setup, make: Maker, mistakes: list[Mistake]) -> Iterator[tuple[str, Layer]]:
        for name in dict.fromkeys(name for _, _, name in setup.listings() if name in setup.layers):
            (recipe, options), old = setup.layers[name], self.layers.get(name)
            try:
                if old and old.instance.recipe == recipe and old.options.enforce == options.enforce:
                    yield name, Layer(old.instance, options)
                else:
                    yield name, Layer(self._instance(recipe, make, options.enforce), options)
            except ChannelRouterError as error:
                mistakes.append(Mistake(f"layers.{name}", str(error)))

    def _agents(self, setup: Setup, make: Maker, mistakes: list[Mistake]) -> Iterator[tuple[str, Agent]]:
        used = {setup.default_agent, *(rules.agent for rules in setup.rules.values())}
        for name in (name for name in setup.agents if name in used):
            (recipe, options), old = setup.agents[name], self.agents.get(name)
            try:
                if old and old.instance.recipe == recipe:
                    yield name, old if old.options == options else Agent(old.instance, options)
                else:
                    yield name, Agent(self._instance(recipe, make, True), options)
            except ChannelRouterError as error:
                mistakes.append(Mistake(f"agents.{name}", str(error)))

    def _instance(self, recipe: Recipe, make: Maker, may_act: bool) -> Instance:
        """An object that comes back while it is still retiring must not be started twice, then stopped."""
        if recipe.given is None:
            return make(recipe, may_act)
        instance = self._of_objects.get(key := (recipe.kind, recipe.id))
        if instance is None or instance.recipe != recipe:
            instance = self._of_objects[key] = make(recipe, may_act)
        return instance

    def _policy(self, channel_id: str, mistakes: list[Mistake]) -> Policy:
        setup, rules = self.setup, self.setup.rules_of(channel_id)
        security = {**setup.security, **rules.security}
        stages = {
            stage: tuple(self.layers[name] for name in security.get(stage, ())) for stage in STAGE_HOOKS
        }
        agent = self.agents.get(rules.agent or setup.default_agent or "")
        limit = rules.reply.max_message_length or setup.max_lengths.get(setup.channels[channel_id].type)
        acting = [layer.instance for layers in stages.values() for layer in layers if layer.options.enforce]
        commands = _commands([*acting, *([agent.instance] if agent else [])], mistakes)
        reply = attrs.evolve(rules.reply, max_message_length=limit)
        options = rules.options or setup.options
        return Policy(rules.trigger, stages, agent, reply, options, commands, setup.policy_of(channel_id))


def _commands(instances: list[Instance], mistakes: list[Mistake]) -> dict[str, tuple[ChatCommand, Instance]]:
    commands: dict[str, tuple[ChatCommand, Instance]] = {}
    for instance in dict.fromkeys(instances):
        recipe = instance.recipe
        key = f"{recipe.kind}s.{recipe.id}"
        for command in recipe.ask("describe_chat_commands", {}, mistakes) or ():
            if not _can_be_given(command):
                mistakes.append(
                    Mistake(key, f"{command!r} is not a ChatCommand of one word and a known role")
                )
                continue
            name = command.name.lower()
            if name in BUILT_IN_COMMANDS or name in commands:
                owner = commands[name][1] if name in commands else "the router"
                mistakes.append(Mistake(key, f"its chat command {name!r} is taken by {owner}"))
            elif "run_chat_command" not in instance.hooks:
                mistakes.append(Mistake(key, "it describes chat commands, and has no hook run_chat_command"))
            commands[name] = attrs.evolve(command, name=name), instance
    return commands


def _can_be_given(command: object) -> bool:
    if not isinstance(command, ChatCommand) or not isinstance(command.name, str):
        return False
    return command.name.split() == [command.name] and command.role in tuple(Role)
