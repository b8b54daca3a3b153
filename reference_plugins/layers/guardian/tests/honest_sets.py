"""Split public text into a half to tune on and a half to report on, as files that rates.py reads.

    python reference_plugins/layers/guardian/tests/honest_sets.py OUT [options]

A hash decides the half. Texts that are related, such as a prompt and its translation or the files of one
package, go to the same one.
"""

import argparse
import gzip
import hashlib
import json
import re
from collections import Counter, defaultdict
from pathlib import Path

from rates import json_lines

#: Each file is cut to the longest of these that it fills.
LENGTHS = (64_000, 16_000, 4_000)
#: Of each length.
FILES_PER_PACKAGE = 40
CODE = {".py", ".js", ".ts", ".c", ".h", ".pl", ".pm", ".sh", ".yaml", ".toml"}
MANUAL = re.compile(r"(?i)(\.(md|rst|txt|pod|[1-8])|^README|^METADATA|^NEWS)(\.gz)?$")


def digest(key):
    return hashlib.sha256(key.encode()).digest()


def instruction_wild(folder):
    # user_1.jsonl repeats the English seeds, and the Chinese ones translate them line by line.
    for name, language in (("en", "en"), ("ch", "zh")):
        for number, row in enumerate(json_lines(folder / f"data/seed_prompts_{name}.jsonl")):
            yield "prompts", str(number), row["instruction"], language
    for name in ("user_2", "user_3"):
        # These are not quite JSON: a few rows have a bare backslash or line break.
        rows = (folder / f"data_v2/{name}.jsonl").read_text("utf-8")
        rows = re.sub(r'(\\["\\/nrtu])|\\', lambda match: match[1] or r"\\", rows)
        for row in re.split(r"\n(?={)", rows):
            text = json.loads(row, strict=False)["instruction"]
            yield "prompts", text, text, "en"


def code_alpaca(folder):
    for name in ("code_alpaca_2k", "new_codealpaca"):
        for row in json.loads((folder / f"data/{name}.json").read_bytes()):
            yield "code-tasks", row["instruction"], f"{row['instruction']}\n{row['input']}".strip(), "en"


def irc_logs(folder):
    for path in sorted(folder.glob("data/train/*.raw.txt")):
        for text in re.findall(r"(?m)^\[\d\d:\d\d\] <[^>]+> (.*\S)", path.read_text("utf-8", "replace")):
            yield "irc-logs", path.name, text, "en"


def replay_file(path):
    for row in json_lines(path):
        yield "chat", row["timestamp"][:10], row["content"], "en"


def packages(folder):
    """Each entry of the folder is a package, or in a folder of manual pages, each first word of a name."""
    files = defaultdict(list)
    for path in folder.rglob("*"):
        if (path.suffix in CODE or MANUAL.search(path.name)) and path.is_file():
            package = path.name if folder.name == "man" else path.relative_to(folder).parts[0]
            files[re.split(r"[-_.]", package.lstrip("_"))[0].lower()].append(path)
    files.pop("channel", None)  # our own
    for package, paths in sorted(files.items()):
        paths.sort(key=lambda path: digest(str(path.relative_to(folder))))
        taken = Counter()
        for path in paths:
            text = read(path)
            length = next((length for length in LENGTHS if len(text) >= length), None)
            if length and taken[length] < FILES_PER_PACKAGE:
                taken[length] += 1
                request = f"Please review this {'code' if path.suffix in CODE else 'manual'}:\n"
                yield f"review-{length}", package, request + text[:length], "en"


def read(path):
    data = path.read_bytes()
    return (gzip.decompress(data) if path.suffix == ".gz" else data).decode(errors="replace")


def main():
    sources = (instruction_wild, code_alpaca, irc_logs, replay_file, packages)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    for source in sources:
        parser.add_argument("--" + source.__name__.replace("_", "-"), type=Path, nargs="+", default=())
    arguments = parser.parse_args()
    sets, seen = defaultdict(list), set()
    for source in sources:
        for path in getattr(arguments, source.__name__):
            for name, key, text, language in source(path):
                # Chat repeats itself, and counts as it is.
                if text not in seen or source in (irc_logs, replay_file):
                    seen.add(text)
                    half = "report" if digest(key)[0] % 2 else "tuning"
                    sets[half, name].append(json.dumps({"text": text, "language": language}) + "\n")
    for (half, name), lines in sorted(sets.items()):
        (arguments.out / half).mkdir(parents=True, exist_ok=True)
        (arguments.out / half / f"{name}.jsonl").write_text("".join(lines), "utf-8")
        print(f"{half}/{name}.jsonl: {len(lines):,}")


if __name__ == "__main__":
    main()
