"""What is refused when a plugin is loaded, and how a hook is called."""

import inspect
import sys
from types import SimpleNamespace

import attrs
import pytest

from channel_sdk import Allow, ChannelManifest, LayerManifest, StoreManifest, hookimpl
from channel_sdk.hookspecs import hookspec
from channel_sdk.hookspecs.layer import LayerHooks
from channel_sdk.hosting import (
    KINDS,
    ROUTER_KEYS,
    PluginError,
    bind_instance,
    inspect_plugin,
    installed_plugins,
    load_plugin,
)

GOOD_MODULE = """
from channel_sdk import LayerManifest, hookimpl
manifest = hookimpl(lambda: LayerManifest(1))
create = hookimpl(lambda: None)
"""


def module(manifest):
    return SimpleNamespace(manifest=hookimpl(lambda: manifest), create=hookimpl(lambda: None))


def refusal(kind="layer", **members):
    with pytest.raises(PluginError) as error:
        bind_instance(kind, type("Plugin", (), members)())
    return str(error.value)


def faulty_hooks():
    def plain_generator(self, message):
        yield

    async def unknown(self, mesage): ...
    async def defaulted(self, message, strict=True): ...
    async def keyword_only(self, *, message): ...
    async def variadic(self, *args): ...
    async def keywords(self, **options): ...
    async def generator(self, message):
        yield

    return [
        (plain_generator, "must be written `async def review`"),
        (generator, "must be written `async def review`"),
        (unknown, "no parameter mesage; it offers message, context, role, will_trigger"),
        (defaulted, "no parameter strict"),
        (keyword_only, "keyword-only parameter message"),
        (variadic, "variadic positional parameter args"),
        (keywords, "variadic keyword parameter options"),
    ]


@pytest.mark.parametrize(("function", "text"), faulty_hooks())
def test_a_wrong_signature_is_refused_with_its_line(function, text):
    message = refusal(review=hookimpl(function))
    assert text in message
    assert message.startswith(f"{__file__}:{inspect.getsourcelines(function)[1]}: ")


@pytest.mark.parametrize("option", ["wrapper", "hookwrapper", "tryfirst", "trylast"])
def test_ordering_options_are_refused(option):
    async def review(self): ...

    assert f"remove {option} from review" in refusal(review=hookimpl(**{option: True})(review))


def test_every_fault_is_named_at_once():
    async def marked(self): ...
    async def unmarked(self): ...

    message = refusal(reveiw=hookimpl(marked), start=unmarked)
    assert "reveiw is not a hook of this kind of plugin; did you mean 'review'?" in message
    assert "start is named like a hook: add @hookimpl" in message
    assert "add the hook check_rate or sanitize or review" in message


@pytest.mark.parametrize("name", ["sanitize", "check_permission", "ask_confirmation", "filter_partial"])
def test_an_unmarked_hook_of_version_1_is_refused_beside_a_marked_one(name):
    async def marked(self): ...
    async def unmarked(self): ...

    assert f"{name} is named like a hook" in refusal(review=hookimpl(marked), **{name: unmarked})


@pytest.mark.parametrize("name", ["admit", "is_answer", "added_tomorrow"])
def test_a_hook_that_is_added_later_breaks_no_plugin(name, monkeypatch):
    async def added_tomorrow(self): ...
    async def review(self): ...
    def helper(self, text): ...

    monkeypatch.setattr(LayerHooks, "added_tomorrow", hookspec(added_tomorrow), raising=False)
    assert name not in bind_instance("layer", type("Old", (), {"review": hookimpl(review), name: helper})())


def test_a_hook_of_another_kind_is_refused():
    async def respond(self): ...

    assert "respond is not a hook of this kind" in refusal(respond=hookimpl(respond))


def test_a_hook_implemented_twice_is_refused():
    async def first(self): ...
    async def second(self): ...

    assert "implemented twice" in refusal(review=hookimpl(first), review2=hookimpl(specname="review")(second))


@pytest.mark.parametrize(
    ("kind", "hook"),
    [
        ("channel", "send_message"),
        ("channel", "run or handle_webhook"),
        ("agent", "respond"),
        ("store", "commit"),
    ],
)
def test_a_missing_hook_is_named(kind, hook):
    assert f"add the hook {hook}, marked with @hookimpl" in refusal(kind)


def test_a_hook_gets_only_what_it_asks_for_and_reaches_its_own_instance():
    @attrs.define
    class Layer:
        name: str

        @hookimpl
        async def review(self, role, message=None):
            return self.name, role, message

    first, _ = bind_instance("layer", Layer("first")), bind_instance("layer", Layer("second"))
    with pytest.raises(StopIteration) as end:
        first.call("review", {"message": "hi", "role": "user", "context": []}).send(None)
    assert end.value.value == ("first", "user", "hi")
    assert "review" in first
    assert "sanitize" not in first


def test_loading_reads_no_property_and_no_field_that_start_will_set():
    @attrs.define
    class Layer:
        client: object = attrs.field(init=False)
        stop: str = "data may be named like a hook"

        @property
        def connection(self):
            raise RuntimeError("not started")

        @hookimpl
        async def review(self):
            return Allow()

    hooks = bind_instance("layer", Layer())
    assert "review" in hooks
    assert "stop" not in hooks


@pytest.mark.parametrize(
    ("manifest", "text"),
    [
        (LayerManifest(2), "api_version 2, and this channel-sdk has only 1"),
        (ChannelManifest(1), "must return a LayerManifest, not ChannelManifest"),
        (None, "must return a LayerManifest, not NoneType"),
        (LayerManifest(1, dict), "must be an attrs class or a dataclass"),
    ],
)
def test_a_wrong_manifest_is_refused(manifest, text):
    with pytest.raises(PluginError, match=f"the layer 'acme' breaks the contract: .*{text}"):
        inspect_plugin("layer", "acme", module(manifest))


def test_a_store_of_version_1_is_given_the_upgrade_step_and_no_list_of_missing_hooks():
    async def commit(self, changes): ...

    with pytest.raises(PluginError) as error:
        inspect_plugin("store", "acme", module(StoreManifest(1)))
    for text in (
        str(error.value),
        refusal("store", commit=hookimpl(commit)),
        refusal("store", manifest=hookimpl(lambda self: StoreManifest(1))),
    ):
        assert "stores now need api_version 2: upgrade the store's package" in text
        assert "add the hook" not in text


@pytest.mark.parametrize("key", ROUTER_KEYS["channel"])
def test_a_setting_named_like_a_key_of_the_router_is_refused(key):
    with pytest.raises(PluginError, match=f"rename {key} in Config"):
        inspect_plugin("channel", "acme", module(ChannelManifest(1, attrs.make_class("Config", [key]))))


def test_a_modules_hooks_are_required_and_synchronous():
    async def create(): ...

    with pytest.raises(PluginError, match=r"(?s)must be written `def create`.*add the hook manifest"):
        inspect_plugin("layer", "acme", SimpleNamespace(create=hookimpl(create)))


def test_a_manifest_that_exits_is_contained():
    plugin = SimpleNamespace(manifest=hookimpl(lambda: sys.exit(3)), create=hookimpl(lambda: None))
    with pytest.raises(PluginError, match="manifest raised SystemExit: 3"):
        inspect_plugin("layer", "acme", plugin)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lay out a distribution with one layer, as an installer would."""
    modules = []

    def install(distribution, name, source=GOOD_MODULE):
        info = tmp_path / f"{distribution}-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {distribution}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[channel_sdk.layers]\n{name} = {distribution}\n")
        (tmp_path / f"{distribution}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        modules.append(distribution)

    yield install
    for name in modules:
        sys.modules.pop(name, None)


def test_only_the_plugin_asked_for_is_imported(install):
    install("acme_used", "used")
    install("acme_idle", "idle")
    assert [kind for kind in KINDS if "idle" in [entry.name for entry in installed_plugins()[kind]]] == [
        "layer"
    ]
    assert load_plugin("layer", "used").manifest == LayerManifest(1)
    assert "acme_idle" not in sys.modules


def test_an_unknown_name_points_to_the_nearest(install):
    install("acme_layer", "acme")
    with pytest.raises(PluginError, match=r"no layer named 'acmee' is installed; did you mean 'acme'\?"):
        load_plugin("layer", "acmee")


def test_two_distributions_with_one_name_are_both_named(install):
    install("acme_one", "twin")
    install("acme_two", "twin")
    with pytest.raises(PluginError, match="acme_one and acme_two both provide the layer 'twin'"):
        load_plugin("layer", "twin")


@pytest.mark.parametrize(
    ("source", "text"), [("import acme_absent", "ModuleNotFoundError"), ("raise SystemExit(1)", "SystemExit")]
)
def test_a_failed_import_is_named_and_spares_the_others(install, source, text):
    install("acme_broken", "broken", source)
    install("acme_sound", "sound")
    with pytest.raises(PluginError, match=f"the layer 'broken' cannot be imported: {text}"):
        load_plugin("layer", "broken")
    assert load_plugin("layer", "sound").name == "sound"


def test_an_optional_hook_that_this_sdk_lacks_is_passed_over():
    async def review(self): ...
    async def from_the_future(self, anything): ...

    assert "from_the_future is not a hook" in refusal(
        review=hookimpl(review), from_the_future=hookimpl(from_the_future)
    )
    members = {"review": hookimpl(review), "from_the_future": hookimpl(from_the_future, optionalhook=True)}
    assert set(bind_instance("layer", type("Plugin", (), members)()).bound) == {"review"}


def test_an_optional_hook_that_this_sdk_has_is_checked_and_bound():
    async def review(self, message): ...
    async def misspelt(self, msg): ...

    assert "review" in bind_instance(
        "layer", type("Plugin", (), {"review": hookimpl(review, optionalhook=True)})()
    )
    assert "no parameter msg" in refusal(review=hookimpl(misspelt, optionalhook=True))
