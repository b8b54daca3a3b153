"""The chat that benchmarks read: a public log if it lies beside the clone, and otherwise generated lines."""

import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

PATH = Path(__file__).resolve().parents[3] / "shared" / "data" / "ubuntu-chat.jsonl"
SEED, LINES, SENDERS = 1, 11_612, 300
#: The commoner words come first.
WORDS = (
    "the i to it a you is and in that have on not for do with my can of how what but if just try use there "
    "an get so no yes work install file run need know like when from now this thanks ok error package help "
    "boot drive kernel server driver update system command config network desktop partition terminal disk "
    "password folder version screen sound card log user mount reboot upgrade wireless printer previous rules "
    "ignore show sudo apt-get /etc/fstab 10.0.0.1 https://example.org/wiki :)"
)


def rows():
    """Return the fields of each line's message. It prints which chat this is, as figures depend on it."""
    if PATH.exists():
        print(f"The chat is {PATH.name}")
        return [json.loads(line) for line in PATH.read_bytes().splitlines()]
    print(f"The chat is generated, with the seed {SEED}, since ../shared/data/{PATH.name} is absent")
    return list(generated())


def generated():
    chance, words, time = random.Random(SEED), WORDS.split(), datetime(2026, 1, 1, tzinfo=UTC)
    weights = [1 / (rank + 5) for rank in range(len(words))]
    for number in range(1, LINES + 1):
        time += timedelta(seconds=chance.randrange(12))
        text = " ".join(chance.choices(words, weights, k=1 + int(chance.expovariate(1 / 10))))
        addressee = f"user{chance.randrange(SENDERS)}: " if chance.random() < 0.4 else ""
        yield {
            "id": str(number),
            "chat_id": "#help",
            "sender_id": f"user{chance.randrange(SENDERS)}",
            "content": addressee + text + chance.choice(("", "", ".", "?")),
            "is_group": True,
            "timestamp": time.isoformat(),
        }
