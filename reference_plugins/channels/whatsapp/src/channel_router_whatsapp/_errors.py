"""What Meta's error codes mean for the router. The HTTP status says little: throttling can come as a 400."""

import httpx2

from channel_sdk import ChannelRouterError, FatalError, Json, TemporaryError
from channel_sdk.http import retry_after, status_error

_TEMPORARY = frozenset({2, 4, 80007, 130429, 131000, 131016, 131056, 131057})
#: The codes that stop the channel, each with what to change.
_FATAL = {
    **dict.fromkeys(
        (0, 190), "set `access_token` to a system user's token, as the dashboard's lasts only hours"
    ),
    **dict.fromkeys(
        (3, 10, 131005, *range(200, 300)),
        "give `access_token` the permissions whatsapp_business_messaging and whatsapp_business_management",
    ),
    **dict.fromkeys((368, 131031), "Meta has restricted the account: see WhatsApp Manager"),
    131042: "fix the account's payment method",
}
_ADVICE = {
    **_FATAL,
    131030: "a test number writes only to the recipients listed in the app's dashboard",
    131047: "the 24-hour window has closed, and opens when this person writes again",
}


def describe(error: Json) -> str:
    """Put an error object into words, whether it came in an answer or in a later status."""
    code = error.get("code")
    words = error.get("error_data", {}).get("details") or error.get("message") or error.get("title")
    text = f"WhatsApp error {code}: {words}"
    return f"{text}; {_ADVICE[code]}" if code in _ADVICE else text


def refusal(response: httpx2.Response) -> ChannelRouterError:
    try:
        error = response.json()["error"]
        code, text = error["code"], describe(error)
    except (AttributeError, LookupError, TypeError, ValueError):
        return status_error(response, "WhatsApp refused the request")
    if code in _TEMPORARY or error.get("is_transient"):
        return TemporaryError(text, retry_after(response.headers))
    return FatalError(text) if code in _FATAL else status_error(response, text)
