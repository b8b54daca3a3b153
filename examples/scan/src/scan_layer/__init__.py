"""A file filter that refuses compiled programs, whatever their names.

It gets the bytes before the agent reads them, and before they are sent. Scripts pass, and so does a program
in an archive.
"""

from channel_sdk import Allow, Attachment, LayerManifest, Stop, Verdict, hookimpl

FIRST_BYTES = {
    "Windows": (b"MZ",),
    "Linux": (b"\x7fELF",),
    "macOS": (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"),
}


@hookimpl
def manifest() -> LayerManifest:
    return LayerManifest(api_version=1)


@hookimpl
def create() -> object:
    return Scan()


class Scan:
    @hookimpl
    def filter_file(self, attachment: Attachment) -> Verdict:
        """A plain `def` runs in a thread, so it could call a virus scanner's blocking client."""
        for system, starts in FIRST_BYTES.items():
            if attachment.data.startswith(starts) and b"\0" in attachment.data:
                return Stop(f"a program for {system}", reply="I do not handle programs.")
        return Allow()
