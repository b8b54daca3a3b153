"""griffe's check for breaking changes, limited to what the released manual shows."""

import re

import griffe
from griffe import BreakageKind
from manual import code
from released import user_pages

PACKAGES = ("channel_sdk", "router_core")
#: The manual shows what these hold, and only the router makes them.
READ_ONLY = ("ChannelStatus", "Decision", "SendEnded", "Step", "TurnEnded")
#: A plugin takes those arguments of a hook that it wants, by name.
HARMLESS_IN_A_HOOK = (BreakageKind.PARAMETER_ADDED_REQUIRED, BreakageKind.PARAMETER_MOVED)


def copy_source(checkout, folder):
    """The copy has dataclasses for attrs classes, whose `__init__` griffe cannot work out."""
    for package in PACKAGES:
        for path in (source := checkout / package / "src").rglob("*.py"):
            text = path.read_text("utf-8").replace("import attrs\n", "import dataclasses as attrs\n")
            text = re.sub(r"@attrs\.(frozen|define)", "@attrs.dataclass", text)
            (copy := folder / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(re.sub(r"\bfactory=", "default_factory=", text), "utf-8")
    return folder


def load(folder):
    loader = griffe.GriffeLoader(search_paths=[folder], allow_inspection=False)
    for package in PACKAGES:
        loader.load(package, try_relative_path=False)
    return loader.modules_collection


def load_released(checkout, folder):
    """Return its packages, in which only what the manual shows is public."""
    shown = "\n".join(text for page in user_pages(checkout) for text in code(checkout / page))
    words, packages, seen = set(re.findall(r"\w+", shown)), load(copy_source(checkout, folder)), set()

    def hide_the_rest(parent):
        owners = [parent, *parent.mro()] if parent.is_class else [parent]
        for name, member in (item for owner in owners for item in owner.members.items()):
            if not member.is_public:
                continue
            if not member.is_alias and member.is_module:
                member.public = member.path in shown or _is_hookspec(member)
            elif name == "__init__":
                member.public = member.parent.name not in READ_ONLY
            else:
                member.public = name in words or member.is_special or _is_hookspec(member)
            if member.public and (member.is_module or member.is_class) and member.path not in seen:
                seen.add(member.path)
                hide_the_rest(member.final_target if member.is_alias else member)

    for package in PACKAGES:
        hide_the_rest(packages[package])
    return packages


def breaks(old, new):
    """Return griffe's explanation of each, by the name that it affects."""
    found = [
        each for package in PACKAGES for each in griffe.find_breaking_changes(old[package], new[package])
    ]
    return {_name(each.obj): f"{each.kind.value}: {each.old_value}" for each in found if _matters(each)}


def _matters(breakage):
    if breakage.kind is BreakageKind.PARAMETER_CHANGED_DEFAULT:
        return not re.fullmatch(r"""['"].* .*['"]""", str(breakage.old_value.default))  # wording may change
    return not (_is_hookspec(breakage.obj) and breakage.kind in HARMLESS_IN_A_HOOK)


def _is_hookspec(member):
    return member.path.startswith("channel_sdk.hookspecs")


def _name(member):
    """Such as `Router.check`: without its module, which may be a private one."""
    return member.name if member.parent.is_module else f"{_name(member.parent)}.{member.name}"
