"""discord.py's failures, as the contract's errors."""

from collections.abc import Iterator
from contextlib import contextmanager

import aiohttp
import discord

from channel_sdk import ChannelRouterError, FatalError, PermanentError, TemporaryError
from channel_sdk.http import is_temporary, retry_after

WRONG_TOKEN = (
    "Discord refused the token: set `token` to the one under Bot > Reset Token in the developer portal"
)
MISSING_INTENT = (
    "the bot may not read messages: in the developer portal, turn on Bot > Privileged Gateway Intents > "
    "Message Content Intent"
)

#: The Gateway's close codes after which another try would only spend the day's logins.
_FATAL_CLOSES = {
    4004: WRONG_TOKEN,
    4010: "Discord refused the shard: check `api_url`",
    4011: "the bot is in 2,500 servers or more, which needs sharding: spread them over several bots",
    4012: "Discord no longer serves this version of its API: update this plugin",
    4013: "Discord refused the intents: update this plugin",
}
_ADVICE = {
    50001: "invite the bot to the server, and give it the permission View Channel",
    50013: "give the bot the permissions Send Messages, Send Messages in Threads and Attach Files there",
}


@contextmanager
def discord_errors() -> Iterator[None]:
    try:
        yield
    except discord.LoginFailure:
        raise FatalError(WRONG_TOKEN) from None
    except discord.PrivilegedIntentsRequired:
        raise FatalError(MISSING_INTENT) from None
    except discord.ConnectionClosed as error:
        if advice := _FATAL_CLOSES.get(error.code):
            raise FatalError(advice) from None
        raise TemporaryError(f"Discord closed the Gateway with code {error.code}") from None
    except discord.RateLimited as error:
        raise TemporaryError("Discord asks the bot to slow down", error.retry_after) from None
    except discord.HTTPException as error:
        raise _refusal(error) from None
    except (OSError, aiohttp.ClientError) as error:
        raise TemporaryError(f"Discord could not be reached ({type(error).__name__}: {error})") from None


def _refusal(error: discord.HTTPException) -> ChannelRouterError:
    if error.status == 401:
        return FatalError(WRONG_TOKEN)
    text = f"Discord refused the request (HTTP {error.status})"
    if error.code:  # Without one, the text may be a proxy's whole page.
        text += f": {' '.join(error.text.split())} [{error.code}]"
    if is_temporary(error.status):
        return TemporaryError(text, retry_after(error.response.headers))
    return PermanentError(f"{text}; {_ADVICE[error.code]}" if error.code in _ADVICE else text)
