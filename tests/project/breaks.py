"""What we have broken on purpose since the released commit. Empty the list at each release."""

import attrs


@attrs.frozen
class Break:
    #: Words of its upgrade step, which must be in CHANGELOG.md.
    step: str
    #: The names that are gone or changed, as the failing test prints them.
    names: tuple[str, ...] = ()
    #: The upgrade step, carried out on the released examples: a page, its text, and the text to put there.
    edits: tuple[tuple[str, str, str], ...] = ()


BREAKS: list[Break] = [
    Break("Upgrade the store's package, or follow [Upgrading a store]", names=("StoreHooks.commit",)),
    Break("Give your own stand-in for `emit` the signature", names=("Emit",)),
    Break("Pass `timeout=10` to hold every layer to the old default", names=("Router.add_layer",)),
    Break('Read None as `"/"`', names=("Options.__init__",)),
]
