"""The ASGI app that takes every channel's webhooks. Needs the `webhooks` extra."""

import anyio
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from channel_sdk import TemporaryError, WebhookRequest
from router_core.router import Router

__all__ = ["webhook_app"]

#: WhatsApp's batches are the largest, at 3 MB.
MAX_BODY_BYTES = 4_000_000
#: Seconds for the whole body to arrive.
BODY_TIMEOUT = 5.0


def webhook_app(router: Router) -> Starlette:
    """Serve each channel at `/webhooks/CHANNEL_ID`, below wherever the app is mounted."""

    async def receive(request: Request) -> Response:
        body = await _read_body(request)
        if isinstance(body, Response):
            return body
        headers = dict(reversed(request.headers.items()))  # of two with one name, the first counts
        query = dict(request.query_params) if request.scope["query_string"] else {}
        plain = WebhookRequest(request.method, headers, body, query)
        try:
            answer = await router.handle_webhook(request.path_params["channel_id"], plain)
        except TemporaryError:
            return _refusal(503, "stopping")
        # A handshake echoes the caller's text, which a browser must not take for a page.
        return Response(answer.body, answer.status, {"X-Content-Type-Options": "nosniff"}, answer.media_type)

    app = Starlette(routes=[Route("/webhooks/{channel_id}", receive, methods=["GET", "POST"])])
    app.router.redirect_slashes = False  # behind a TLS proxy, the new address would be plain HTTP
    return app


async def _read_body(request: Request) -> bytes | Response:
    too_large = f"a body may have {MAX_BODY_BYTES:,} bytes"
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > MAX_BODY_BYTES:
        return _refusal(413, too_large)
    body = bytearray()
    try:
        with anyio.fail_after(BODY_TIMEOUT):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    return _refusal(413, too_large)
    except (TimeoutError, ClientDisconnect):
        return _refusal(408, f"the body must arrive within {BODY_TIMEOUT:g} s")
    return bytes(body)


def _refusal(status: int, text: str) -> Response:
    return PlainTextResponse(text, status, {"Connection": "close"})
