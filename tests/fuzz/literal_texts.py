"""Replies made of text that is meant as written, among ordinary Markdown, with what a reader should see."""

from typing import NamedTuple

NAMES = ("src", "build", "my_app", "Users", "data2", "node_modules", "x", "tmp")
LETTERS = ("a", "b", "n", "x", "y")
WORDS = ("see", "the", "then", "and", "café", "файл", "or", "with", "42")
CJK = ("请先备份", "これは", "です", "설정을", "注意", "𠮷野家")
LABELS = ("注意：", "「重要」", "설정(config)", "“引用”", "(任意)", "重点", "50%", "第一步。")

#: In each, N stands for a name and L for a letter.
PATHS = (
    *(r"C:\N\_N", r"\\N\N", r"C:\N\*.txt", r"..\..\N", r"D:\N\.N\N", r"%APPDATA%\_N", r"C:\N\[N]\(N)"),
    *(r"\\?\C:\N", r"C:\用户\_N", r"C:\\N\\N", r"N\*.log", r"\\N\c$\N", r".\_N_\#N"),
    "~/文档/_N_/文件.txt",
    *("~/N ~/N", "/N/_N_/N", "*.py and *.js", "**/*.py", "N/**/*.ts", "**/N/**", "*.c,*.h", "N/*/N/*.md"),
    *("*_test.go", "*.*", "__init__.py", "N/__pycache__/", "www.example.org/~N", "$HOME/N:$PATH"),
)
PATTERNS = (
    *(r"^\d+\.\d+$", r"\bN\b", r"N\.N", r"\(\d{3}\)", r"[\w\-]+\.\w+", r"\s*\*\s*", r"\$\d+\.\d\d", ".*N.*"),
    *(r"s/\//_/g", r"^\[(.*)\]$", "[a-z](N|N)", r"\\", r"C\+\+"),
)
FORMULAS = (
    *(r"\(L_1 + L_1\)", r"\[ \{L\} \]", r"\(L^*\)", r"$$L \, L \\ L_{i}$$", "$L_1$", r"$\{L\}_{i} * L_{j}$"),
    *(r"\[L_i = \frac{L}{2}\]", "$L^*$ and $L^*$", "L*L*L", "2 * 3", "L**L + L**L", "2**8", "(L+L)*(L-L)*L"),
    *("f(L)**2 + g(L)**2", "L**(L-1)", "L[i]*L[j]*2", "L < L", "L <= L > L", "$5 and $6", "5$ or 6$"),
    *("~5 to ~10", "3~5 or 7~10", "|L| + |L|", "L || L || L", "L_{i}_{j}", "π*L*L", "= L"),
)
IDENTIFIERS = (
    *("__name__", '"__main__"', "N.__dict__", "__FILE__", "__post_init__()", "N_N_N", "_private", "self._N"),
    *("f(*args, **kwargs)", "List<String>", "Map<K, List<V>>", "vector<std::string>", "L[i](L)", "COUNT(*)"),
    *("&amp;", "&lt;N&gt;", "AT&T", "<div>", "</N>", "<br>", "C#", "N[0][1]", "N@example.org", "[N]"),
    "Kund*innen",
)
URLS = (
    *("https://example.org/N_N", "https://example.org/_N_/~N", "https://example.org/a*N*b", "http://wiki/N"),
    *("https://example.org/N_(N)", "https://example.org/?a=1&copy=2", "https://example.org/@N/N"),
    *("http://localhost:8000/N", "https://example.org/__init__.py", "https://example.org/$N$/x"),
    "https://example.org/a_((N))",
)
LINK_LABELS = ("docs", "__init__.py", "N_N", "L*L*L", "🎉N", "文档", "L[0]", "$5", "List<T>")


class Part(NamedTuple):
    written: str
    #: Without a value, it is shown as it was written.
    shown: str | None = None
    style: str | None = None
    #: Whether people copy it, so that nothing unseen may go inside it.
    is_copied: bool = False


def filled(random, templates):
    template = random.choice(templates)
    for whole in ("List", "COUNT", "FILE"):  # Their capitals stand for nothing.
        template = template.replace(whole, whole.translate({ord("N"): "\1", ord("L"): "\2"}))
    choices = {"N": NAMES, "L": LETTERS, "\1": "N", "\2": "L"}
    return "".join(random.choice(choices.get(character, character)) for character in template)


def literal(random):
    return filled(random, random.choice((PATHS, PATTERNS, FORMULAS, IDENTIFIERS, URLS)))


def styled(random, inner):
    marker, style = random.choice((("**", "bold"), ("**", "bold"), ("*", "italic"), ("~~", "strike")))
    return Part(f"{marker}{inner}{marker}", inner, style)


def phrase(random):
    word, cjk = random.choice(WORDS), random.choice(CJK)
    match random.randrange(12):
        case 0:
            return [Part(word)]
        case 1:
            return [styled(random, f"{word} {random.choice(WORDS)}")]
        case 2:
            return [Part(random.choice(("", cjk))), styled(random, random.choice(LABELS)), Part(cjk)]
        case 3:
            label, url = filled(random, LINK_LABELS), filled(random, (*URLS, "mailto:N@example.org"))
            return [Part(f"[{label}]({url})", f"{label} ({url})")]
        case 4:
            return [Part(cjk + filled(random, URLS) + random.choice("。，、）」！") + cjk)]
        case 5:
            code = literal(random)
            return [Part(f"`{code}`", code, is_copied=True)]
        case 6:  # A platform may have to take the style off a part of it.
            text = literal(random)
            # Nothing tells the star that ends a pattern from one that ends italics.
            marker = random.choice(("**", "~~", "**" if text.endswith("*") else "*"))
            return [Part(f"{marker}{word} {text} {word}{marker}", f"{word} {text} {word}", "any")]
        case 7:
            before, after = random.choice(("()", '""', "「」", (f"{cjk}：", "。")))
            return [Part(before), Part(literal(random), is_copied=True), Part(after)]
        case _:
            return [Part(literal(random), is_copied=True), Part(random.choice(("", "", "", ",")))]


def line(random):
    parts = phrase(random)
    for _ in range(random.randint(1, 4)):
        parts += [Part(" "), *phrase(random)]
    return parts


def block(random):
    match random.randrange(8):
        case 0:
            numbers = random.choice(((1, 2, 3), (2, 5, 9), (3, 2, 1), (1969, 1989, 2001), (1, 1, 3), (7, 8)))
            return [part for number in numbers for part in (Part(f"\n{number}. "), *line(random))]
        case 1:
            opener, closer = random.choice((("$$", "$$"), ("\\[", "\\]")))
            return [Part(filled(random, [opener + "\nL_1 \\, L \\\\\n- L^* L^*\n=\n\\{L\\}\n" + closer]))]
        case 2:
            return [*line(random), Part("\n"), *line(random)]
        case _:
            return line(random)


def reply(random):
    return [part for _ in range(random.randint(1, 2)) for part in (*block(random), Part("\n\n"))]
