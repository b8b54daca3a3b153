"""Reading a secret that another client has encrypted into the account's data."""

import hmac
from contextlib import suppress

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from unpaddedbase64 import decode_base64

from channel_router_matrix._client import Client, NotFound

_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"


async def read_secret(client: Client, name: str, recovery_key: str) -> bytes | None:
    """Return None if there is no such secret, or this key does not open it."""
    with suppress(NotFound, ValueError, OverflowError):
        digits = reversed("".join(recovery_key.split()))
        number = sum(_BASE58.index(digit) * 58**place for place, digit in enumerate(digits))
        key = number.to_bytes(35)[2:-1]  # between a header and a parity byte
        derived = HKDF(SHA256(), 64, bytes(32), name.encode()).derive(key)
        stored = await client.request("GET", "user", client.user_id, "account_data", name)
        for copy in stored.get("encrypted", {}).values():  # one for each key of the account
            iv, ciphertext, mac = (decode_base64(copy.get(part, "")) for part in ("iv", "ciphertext", "mac"))
            if hmac.compare_digest(mac, hmac.digest(derived[32:], ciphertext, "sha256")):
                cipher = Cipher(algorithms.AES(derived[:32]), modes.CTR(iv))
                return decode_base64(cipher.decryptor().update(ciphertext).decode())
    return None
