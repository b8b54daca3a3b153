"""The layers, agents and observers that a setup calls for, and from them each channel's pipeline."""

from collections.abc import Callable, Mapping
from typing import TypeAlias, cast
from weakref import WeakValueDictionary

import attrs

from channel_sdk import AgentManifest, ChannelManifest, ChannelRouterError, ChatCommand, Role
from channel_sdk.hosting import STAGE_HOOKS, Mistake
from router_core.model.options import AgentOptions, LayerOptions, ObserverOptions
from router_core.model.policy import BUILT_IN_COMMANDS, Policy
from router_core.model.slots import Slots
from router_core.plugins.instances import Instance
from router_core.plugins.setup import ConfigError, Setup
from router_core.plugins.specs import PluginSpec
from router_core.rules.batches import cut_lengths

#: Creates an instance. The flag says whether it may act through its host.
Maker: TypeAlias = Callable[[PluginSpec, bool], Instance]


@attrs.frozen
class Layer:
    name: str
    instance: Instance
    options: LayerOptions
    #: The stage in which a pipeline has it, and the hook that is asked there.
    stage: str = ""
    hook: str = ""


@attrs.frozen
class Agent:
    instance: Instance
    options: AgentOptions
    slots: Slots


@attrs.frozen
class Observer:
    instance: Instance
    options: ObserverOptions


@attrs.frozen
class Pipeline:
    """A channel's policy and plugins. It is replaced whole, so no message meets a half-replaced stage."""

    policy: Policy
    stages: Mapping[str, tuple[Layer, ...]]
    agent: Agent | None
    #: Who carries out each chat command that is not the router's.
    command_owners: Mapping[str, Instance]
    #: The layers that are asked beside the allow-lists, and the gates that can ask a question.
    admitting: tuple[Layer, ...]
    gates: tuple[Layer, ...]
    #: The inbound layers in their order: up to the sanitizer, and after it.
    early: tuple[Layer, ...]
    late: tuple[Layer, ...]
    #: Of the chats that have rules of their own.
    chats: Mapping[str, "Pipeline"]


@attrs.frozen
class Registry:
    setup: Setup
    layers: dict[str, Layer] = attrs.Factory(dict)
    agents: dict[str, Agent] = attrs.Factory(dict)
    observers: dict[str, Observer] = attrs.Factory(dict)
    pipelines: dict[str, Pipeline] = attrs.Factory(dict)
    #: The instances around objects that were handed over, for as long as they are in use.
    _of_objects: WeakValueDictionary[tuple[str, int], Instance] = attrs.Factory(WeakValueDictionary)

    @property
    def instances(self) -> list[Instance]:
        """In the order in which they start."""
        plugins: list[Observer | Layer | Agent] = [*self.observers.values(), *self.layers.values()]
        plugins += self.agents.values()
        return list(dict.fromkeys(plugin.instance for plugin in plugins))

    def changed_to(self, setup: Setup, make: Maker) -> "Registry":
        """Return the registry for `setup`, or raise `ConfigError`. What is unchanged keeps its state."""
        new, mistakes = Registry(setup, of_objects=self._of_objects), list[Mistake]()
        for name in dict.fromkeys(name for _, _, name in setup.listings() if name in setup.layers):
            (spec, options), layer = setup.layers[name], self.layers.get(name)
            old = layer.instance if layer and layer.options.enforce == options.enforce else None
            if instance := self._instance(spec, old, make, options.enforce, mistakes):
                new.layers[name] = Layer(name, instance, options)
        used = setup.agents_in_use()
        for name in (name for name in setup.agents if name in used):
            (spec, limits), agent = setup.agents[name], self.agents.get(name)
            if instance := self._instance(spec, agent.instance if agent else None, make, True, mistakes):
                new.agents[name] = Agent(
                    instance, limits, agent.slots if agent else Slots(limits.max_concurrent)
                )
        for name, (spec, own) in setup.observers.items():
            old = observer.instance if (observer := self.observers.get(name)) else None
            if instance := self._instance(spec, old, make, False, mistakes):
                new.observers[name] = Observer(instance, own)
        new._check_listings(mistakes)
        for name in () if mistakes else setup.channels:
            new.pipelines[name] = new._pipeline(name, mistakes)
        if mistakes:
            raise ConfigError(mistakes, setup.source)
        return new

    def _check_listings(self, mistakes: list[Mistake]) -> None:
        for key, stage, name in self.setup.listings():
            if name in self.layers and STAGE_HOOKS[stage] not in (hooks := self.layers[name].instance.hooks):
                serves = ", ".join(other for other, hook in STAGE_HOOKS.items() if hook in hooks)
                mistakes.append(
                    Mistake(key, f"the layer {name!r} has no hook {STAGE_HOOKS[stage]}; it serves {serves}")
                )

    def _instance(
        self, spec: PluginSpec, old: Instance | None, make: Maker, may_act: bool, mistakes: list[Mistake]
    ) -> Instance | None:
        try:
            if spec.given is None:
                return old if old and old.spec == spec else make(spec, may_act)
            # An object that comes back while it is still retiring must not be started twice, then stopped.
            return self._of_objects.setdefault((spec.kind, id(spec.given)), make(spec, may_act))
        except ChannelRouterError as error:
            mistakes.append(Mistake(f"{spec.kind}s.{spec.id}", str(error)))
            return None

    def _pipeline(self, channel_id: str, mistakes: list[Mistake], chat_id: str | None = None) -> Pipeline:
        setup, rules = self.setup, self.setup.rules_of(channel_id, chat_id)
        chats = {chat: self._pipeline(channel_id, mistakes, chat) for chat in rules.chats}
        security = {**setup.security, **rules.security}
        stages = {
            stage: tuple(
                attrs.evolve(self.layers[name], stage=stage, hook=hook) for name in security.get(stage, ())
            )
            for stage, hook in STAGE_HOOKS.items()
        }
        agent = self.agents.get(rules.agent or setup.default_agent or "")
        limit = rules.reply.max_message_length or setup.max_lengths.get(setup.channels[channel_id].type)
        acting = [layer.instance for layers in stages.values() for layer in layers if layer.options.enforce]
        commands, owners = _commands([*acting, *([agent.instance] if agent else [])], mistakes)
        admitting = tuple(
            attrs.evolve(layer, hook="admit")
            for layer in stages["user_permissions"]
            if "admit" in layer.instance.hooks
        )
        enforced = [gate for gate in stages["permission_gate"] if gate.options.enforce]
        gates = tuple(gate for gate in enforced if "ask_confirmation" in gate.instance.hooks)
        options, manifest = (
            rules.options or setup.options,
            cast(ChannelManifest, setup.channels[channel_id].manifest),
        )
        preferred = agent and cast(AgentManifest, agent.instance.spec.manifest).when_busy
        own_keys = setup.rules[channel_id].chats[chat_id].options if chat_id else ()
        policy = Policy(
            setup.policy_of(channel_id, chat_id),
            rules.trigger,
            attrs.evolve(rules.reply, max_message_length=limit),
            options,
            commands,
            agent.slots if agent else Slots(1),
            frozenset(gate.instance for gate in gates),
            layers=frozenset(name for names in security.values() for name in names),
            collects=(options.when_busy or preferred) == "collect",
            cut_lengths=cut_lengths(manifest),
            length_unit=manifest.length_unit,
            has_second_prefix=manifest.reserves_slash and options.command_prefix is None,
            own_options=frozenset(own_keys),
            chats={chat: pipeline.policy for chat, pipeline in chats.items()},
        )
        early = stages["rate_limiter"] + stages["sanitizer"]
        late = stages["prompt_guardian"] + stages["user_permissions"] + stages["permission_gate"]
        return Pipeline(policy, stages, agent, owners, admitting, gates, early, late, chats)


def _commands(
    instances: list[Instance], mistakes: list[Mistake]
) -> tuple[dict[str, ChatCommand], dict[str, Instance]]:
    commands, owners = dict(BUILT_IN_COMMANDS), dict[str, Instance]()
    for instance in dict.fromkeys(instances):
        key = f"{instance.spec.kind}s.{instance.spec.id}"
        for command in instance.spec.ask("describe_chat_commands", {}, mistakes) or ():
            if not _can_be_given(command):
                mistakes.append(
                    Mistake(key, f"{command!r} is not a ChatCommand of one word and a known role")
                )
                continue
            if (name := command.name.lower()) in commands:
                owner = owners.get(name, "the router")
                mistakes.append(Mistake(key, f"its chat command {name!r} is taken by {owner}"))
            elif "run_chat_command" not in instance.hooks:
                mistakes.append(Mistake(key, "it describes chat commands, and has no hook run_chat_command"))
            commands[name], owners[name] = attrs.evolve(command, name=name), instance
    return commands, owners


def _can_be_given(command: object) -> bool:
    if not isinstance(command, ChatCommand) or not isinstance(command.name, str):
        return False
    return command.name.split() == [command.name] and command.role in tuple(Role)
