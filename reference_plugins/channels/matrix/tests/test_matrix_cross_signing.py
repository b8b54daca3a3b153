"""Cross-signing against Synapse. `Person.trusts` checks the signatures itself."""

import hashlib
import hmac
import json
import os
import shutil
import stat
from pathlib import Path
from unittest.mock import AsyncMock

import anyio
import pytest
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from matrix_driver import open_driver
from matrix_people import SecretChat, canonical, encode
from matrix_server import ENVIRONMENT, synapse

from channel_sdk import FatalError, TemporaryError
from channel_sdk.testing import ChannelConformance, FakeHost

pytestmark = pytest.mark.anyio
LIBRARY = "@matrix-org/matrix-sdk-crypto-wasm"
SECRET = "m.cross_signing.self_signing"


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Suite(ChannelConformance):
    plugin = "matrix"
    open_driver = staticmethod(open_driver)


@pytest.fixture
async def driver():
    async with open_driver() as driver:
        yield driver


async def start(driver, device=None, **settings):
    """Start and stop the channel, and return whether Mara then trusts its device."""
    device = device or driver.bot
    async with Suite().create(driver.settings | {"access_token": device.token} | settings).started():
        return await driver.mara.trusts(device)


async def identity(driver):
    keys = await driver.mara.keys_of(driver.bot)
    return keys["master_keys"], keys["self_signing_keys"]


def written_out(key):
    data, parity = b"\x8b\x01" + key, 0
    for byte in data:
        parity ^= byte
    number, text = int.from_bytes(data + bytes([parity])), ""
    while number:
        number, digit = divmod(number, 58)
        text = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"[digit] + text
    return " ".join(text[start : start + 4] for start in range(0, len(text), 4))


async def reset_identity(person, *, store=True):
    """Do what a person's client does: make an identity, store its secret, and return the recovery key."""
    master, signing = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
    name, other = (encode(key.public_key().public_bytes_raw()) for key in (master, signing))
    first = {"user_id": person.id, "usage": ["master"], "keys": {f"ed25519:{name}": name}}
    second = {"user_id": person.id, "usage": ["self_signing"], "keys": {f"ed25519:{other}": other}}
    second["signatures"] = {person.id: {f"ed25519:{name}": encode(master.sign(canonical(second)))}}
    auth = {
        "type": "m.login.password",
        "identifier": {"type": "m.id.user", "user": person.id},
        "password": "x",
    }
    body = {"master_key": first, "self_signing_key": second, "auth": auth}
    await person.call("POST", "keys/device_signing/upload", body)

    key, iv = os.urandom(32), os.urandom(8) + bytes(8)
    seed = hmac.digest(bytes(32), key, hashlib.sha256)
    aes_key = hmac.digest(seed, SECRET.encode() + b"\1", hashlib.sha256)
    mac_key = hmac.digest(seed, aes_key + SECRET.encode() + b"\2", hashlib.sha256)
    cipher = Cipher(algorithms.AES(aes_key), modes.CTR(iv)).encryptor()
    sealed = cipher.update(encode(signing.private_bytes_raw()).encode())
    mac = hmac.digest(mac_key, sealed, hashlib.sha256)
    copy = {"iv": f"{encode(iv)}==", "ciphertext": encode(sealed), "mac": encode(mac)}
    if store:
        content = {"encrypted": {"another key": copy | {"mac": encode(bytes(32))}, "this key": copy}}
        await person.call("PUT", f"user/{person.id}/account_data/{SECRET}", content)
    return written_out(key)


async def test_elements_encryption_library_talks_to_the_bot_in_its_strictest_mode():
    folders = [
        str(ENVIRONMENT.with_name("matrix-peer") / "node_modules"),
        *os.getenv("NODE_PATH", "").split(os.pathsep),
    ]
    if not shutil.which("node") or not any(Path(folder, LIBRARY).exists() for folder in folders):
        install = f"npm install --prefix .servers/matrix-peer {LIBRARY}"
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"needs Node.js and: {install}")

    async def answer():
        await bench.reply(await bench.arrival("who is there?"), "a signed device")

    async with Suite().running() as bench, anyio.create_task_group() as tasks:
        mara, bot, room = bench.driver.mara, bench.driver.bot, await bench.driver.room()
        who = {"url": synapse(), "id": mara.id, "device": mara.device, "token": mara.token}
        script = Path(__file__).with_name("matrix_peer.cjs")
        command = ["node", script, json.dumps(who | {"bot": bot.id, "room": room})]
        tasks.start_soon(answer)
        peer = await anyio.run_process(
            command, stderr=None, env=os.environ | {"NODE_PATH": os.pathsep.join(folders)}
        )
    assert peer.stdout == b"a signed device"


async def test_one_identity_serves_restarts_and_new_tokens(driver):
    host = FakeHost()
    async with Suite().create(driver.settings, host).started():
        assert await driver.mara.trusts(driver.bot)
    assert await host.storage.items() == {}
    assert stat.S_IMODE(Path(driver.settings["key_folder"], "cross-signing.db").stat().st_mode) == 0o600
    first = await identity(driver)
    driver.proxy.paths.clear()
    assert await start(driver)
    assert not any("upload" in path for path in driver.proxy.paths)
    assert await start(driver, await driver.bot.log_in())
    assert await identity(driver) == first


async def test_a_device_from_before_cross_signing_is_signed_and_keeps_its_keys(monkeypatch):
    async with Suite().bench() as bench:
        driver = bench.driver
        chat = await SecretChat(driver.mara, driver.bot, await driver.room()).begin()
        with monkeypatch.context() as patch:
            patch.setattr("channel_router_matrix._channel.cross_sign", AsyncMock())
            assert not await start(driver)
        before = (await driver.mara.keys_of(driver.bot))["device_keys"][driver.bot.device]["keys"]
        async with bench.serving():
            assert await chat.bot_keys() == before
            await chat.share_key()
            await chat.send("secret")
            await bench.reply(await bench.arrival("secret"), "answer")
        assert [content["body"] for content in await chat.read()] == ["answer"]


async def test_a_start_that_is_cut_short_at_any_step_is_finished_by_the_next(driver):
    proxy = driver.proxy
    proxy.refusals = {step: web.Response(status=502) for step in ("/device_signing/", "/signatures/")}
    proxy.changes = {"/device_signing/": None, "/signatures/": None}
    for _ in range(4):
        with pytest.raises(TemporaryError):
            await start(driver)
    assert await start(driver)


async def test_a_node_that_shares_the_folder_publishes_the_keys_that_the_first_has_made(driver):
    driver.proxy.refusals["/device_signing/"] = web.Response(status=502)
    with pytest.raises(TemporaryError):
        await start(driver)
    assert await start(driver, await driver.bot.log_in())
    assert await start(driver)


async def test_an_identity_is_kept_even_if_it_appears_after_the_look_up(driver, caplog):
    await reset_identity(driver.bot)
    theirs = await identity(driver)
    assert not await start(driver)
    assert "set it as `recovery_key`" in caplog.text
    assert not any("device_signing" in path for path in driver.proxy.paths)

    def hide_identity(body):
        return {"device_keys": body["device_keys"]}

    driver.proxy.changes = {"/keys/query": hide_identity, "3/keys/query": hide_identity}
    assert not await start(driver)
    assert "asks for the account's password" in caplog.text
    assert await identity(driver) == theirs


async def test_after_the_folder_is_lost_a_recovery_key_signs_the_new_device(driver, caplog):
    assert await start(driver)
    shutil.rmtree(driver.settings["key_folder"])
    device = await driver.bot.log_in()
    assert not await start(driver, device)
    assert "not in `key_folder`" in caplog.text

    outdated = await reset_identity(driver.bot)
    await reset_identity(driver.bot, store=False)
    for wrong in (outdated, written_out(bytes(32)), "a passphrase, 0 base58", "z" * 60):
        with pytest.raises(FatalError, match="`recovery_key` does not open"):
            await start(driver, device, recovery_key=wrong)
    recovery_key = await reset_identity(driver.bot)
    theirs = await identity(driver)
    assert await start(driver, device, recovery_key=recovery_key)
    assert await identity(driver) == theirs


async def test_keys_that_are_not_the_devices_own_are_not_signed(driver, caplog):
    def swap_key(body):
        for device in body["device_keys"][driver.bot.id].values():
            device["keys"][f"curve25519:{driver.bot.device}"] = encode(bytes(32))
        return body

    driver.proxy.changes = {"/keys/query": swap_key, "3/keys/query": swap_key}
    assert not await start(driver)
    assert "does not list the device with its keys" in caplog.text
