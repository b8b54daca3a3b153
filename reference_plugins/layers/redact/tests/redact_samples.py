"""Secrets for the tests."""

import base64

import pytest

SECRET = "Zq7_pw-Zq9"
PHRASE = "Zq one_two Zq three"


def filler(length):
    return ("Zq7" * length)[:length]


def discord_id(digits):
    return base64.b64encode(("1098765432" * 2)[:digits].encode()).decode().rstrip("=")


# Put together here, so that no scanner takes this file for a leak.
PRIVATE_KEY = "-----BEGIN RSA {0}-----\n{1}\n{1}\nZq==\n-----END RSA {0}-----".format(
    "PRIVATE KEY", filler(64)
)
KEYS = {
    "configured": SECRET,
    "passphrase": PHRASE,
    "openai": f"sk-{filler(48)}",
    "openai project": f"sk-proj-{filler(30)}_{filler(30)}",
    "anthropic": f"sk-ant-api03-{filler(40)}-{filler(40)}",
    "aws": "AKIA" + filler(16).upper(),
    "github": f"ghp_{filler(36)}",
    "github fine-grained": f"github_pat_{filler(22)}_{filler(59)}",
    "gitlab": f"glpat-{filler(20)}",
    "slack": f"xoxb-1234567890-{filler(24)}",
    "stripe": f"sk_live_{filler(24)}",
    "google": f"AIza{filler(35)}",
    "hugging face": f"hf_{filler(34)}",
    "telegram": f"123456789:AA{filler(33)}",
    "discord": f"{discord_id(19)}.{filler(6)}.{filler(38)}",
    "jwt": f"eyJ{filler(17)}.eyJ{filler(40)}.{filler(43)}",
    "private key": PRIVATE_KEY,
}
each_key = pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
