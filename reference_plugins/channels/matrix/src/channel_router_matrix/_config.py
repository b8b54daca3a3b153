"""The settings."""

from pathlib import Path

import attrs
from attrs.validators import matches_re

from channel_sdk import Secret


@attrs.frozen
class Config:
    homeserver: str = attrs.field(validator=matches_re(r"https?://[^\s?#@]+"))
    access_token: Secret = attrs.field()
    key_folder: Path

    @access_token.validator
    def _fits_a_header(self, _: object, token: Secret) -> None:
        if not token or not all("!" <= character <= "~" for character in token.reveal()):
            raise ValueError("access_token must be printable ASCII, without spaces or line breaks")
