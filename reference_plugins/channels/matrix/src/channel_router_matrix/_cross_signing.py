"""Cross-signing the bot's device, which nio cannot do. An account's identity is never replaced."""

import json
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import nio  # type: ignore[import-untyped]
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from unpaddedbase64 import encode_base64

from channel_router_matrix._client import Client
from channel_router_matrix._config import Config
from channel_router_matrix._secret_storage import read_secret
from channel_sdk import FatalError, Json, PermanentError


async def cross_sign(client: Client, config: Config) -> None:
    """Raise `PermanentError` if it cannot be done. After a failure at any step, another call finishes it."""
    user = client.user_id
    found = await client.request("POST", "keys", "query", body={"device_keys": {user: []}})
    device = found.get("device_keys", {}).get(user, {}).get(client.device_id, {})
    own_keys = {f"{kind}:{client.device_id}": key for kind, key in client.olm.account.identity_keys.items()}
    if device.get("keys") != own_keys:
        raise PermanentError("the homeserver does not list the device with its keys")
    published = found.get("self_signing_keys", {}).get(user, {}).get("keys", {})
    if published.keys() & device["signatures"][user].keys():
        return

    key, identity = _own_identity(config.key_folder / "cross-signing.db", user)
    if user not in found.get("master_keys", {}):
        # If another client comes between, the homeserver asks for the password, and so this fails.
        await client.request("POST", "keys", "device_signing", "upload", body=identity)
    elif _public(key) not in published.values():
        key = await _recover_key(client, config, published)
    signed = {user: {client.device_id: _signed(device, key)}}
    answer = await client.request("POST", "keys", "signatures", "upload", body=signed)
    if failures := answer.get("failures"):
        raise PermanentError(f"the homeserver refused the signature: {failures}")


async def _recover_key(client: Client, config: Config, published: Mapping[str, str]) -> Ed25519PrivateKey:
    if not config.recovery_key:
        raise PermanentError("the account has an identity whose key is not in `key_folder`")
    secret = await read_secret(client, "m.cross_signing.self_signing", config.recovery_key.reveal())
    if secret and _public(key := Ed25519PrivateKey.from_private_bytes(secret)) in published.values():
        return key
    raise FatalError(
        f"`recovery_key` does not open the present identity of {client.user_id}: "
        "log in as that user in Element, and get a new recovery key under Settings, Encryption"
    )


def _own_identity(path: Path, user: str) -> tuple[Ed25519PrivateKey, dict[str, Json]]:
    """Return the self-signing key and the public keys to upload. The first that were stored are kept.

    The other private keys are dropped: signing a device needs neither, and the specification allows
    the master key only in secure storage.
    """
    master, key, user_signing = (Ed25519PrivateKey.generate() for _ in range(3))

    def describe(usage: str, key: Ed25519PrivateKey) -> dict[str, Json]:
        keys = {f"ed25519:{_public(key)}": _public(key)}
        return _signed({"user_id": user, "usage": [usage], "keys": keys}, master)

    usages = {"master": master, "self_signing": key, "user_signing": user_signing}
    identity = json.dumps({f"{usage}_key": describe(usage, each) for usage, each in usages.items()})
    try:
        path.touch(0o600)
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS identities (user PRIMARY KEY, secret, identity)")
            row = user, key.private_bytes_raw(), identity
            database.execute("INSERT OR IGNORE INTO identities VALUES (?, ?, ?)", row)
            [(_, secret, identity)] = database.execute("SELECT * FROM identities WHERE user = ?", [user])
    except (OSError, sqlite3.Error) as error:
        raise FatalError(f"{path.name} in `key_folder` cannot be used: {error}") from None
    return Ed25519PrivateKey.from_private_bytes(secret), json.loads(identity)


def _public(key: Ed25519PrivateKey) -> str:
    return encode_base64(key.public_key().public_bytes_raw())


def _signed(value: Mapping[str, Json], key: Ed25519PrivateKey) -> dict[str, Json]:
    fields = {name: each for name, each in value.items() if name not in ("signatures", "unsigned")}
    signature = encode_base64(key.sign(nio.Api.to_canonical_json(fields).encode()))
    return fields | {"signatures": {value["user_id"]: {f"ed25519:{_public(key)}": signature}}}
