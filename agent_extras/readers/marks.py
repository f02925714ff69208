"""How every reader marks what plain text cannot show, so that the model meets one notation."""

import re
from collections.abc import Collection

FORMS = {
    "superscript": "^({})",
    "subscript": "_({})",
    "struck": "~~{}~~",
    "highlighted": "[Highlighted: {}]",
    "white": "[White text: {}]",  # which on a white page nobody sees
    "hidden": "[Hidden: {}]",
}
SPLIT_MARK = re.compile(  # the same mark several times in a row, with its opening and its closing as groups
    r"""(?x) ([\^_]\() [^()]* (\)) (?: \1 [^()]* \) )+
    | (\[(?:Hidden|Highlighted|White\ text):\ ) [^][]* (\]) (?: \3 [^][]* \] )+"""
)

# These fonts draw a sign in place of a letter.
SYMBOL_FONTS = {
    "wingdings": dict(zip("ûüýþo¨qJKLßàáâè§·Øln", "✗✓☒☑☐☐☐☺😐☹←→↑↓➔▪•➢●■", strict=True)),
    "wingdings 2": dict(zip("OPQRST£", "✗✓☒☑☒☒☐", strict=True)),
    "symbol": dict(zip("abcdefghiklmnopqrstuwxyz", "αβχδεφγηικλμνοπθρστυωξψζ", strict=True))
    | dict(zip("DFGLPQSWXY£³¹»±´¸¥®¬°·Öå", "ΔΦΓΛΠΘΣΩΞΨ≤≥≠≈±×÷∞→←°•√∑", strict=True))
    | {sign: sign for sign in "0123456789+-=<>()[]/%.,:;!?"},
    "webdings": {"a": "✓", "r": "✗"},
}


def marked(text: str, formats: Collection[str]) -> str:
    """Formats that change what text means, such as a price that is struck out, or the 2 of 10²."""
    for name, form in FORMS.items():
        if name in formats and text.strip():
            text = form.format(text)
    return text


def rejoined(text: str) -> str:
    """Programs split text into runs at will, but 10^(1)^(2) is not 10^(12). Nor may a soft hyphen split a word."""

    def as_one(marks: re.Match[str]) -> str:
        opening, closing = filter(None, marks.groups())
        return marks[0].replace(closing + opening, "")

    return SPLIT_MARK.sub(as_one, text.replace("~~~~", "").replace("\N{SOFT HYPHEN}", ""))


def in_font(text: str, font: str) -> str:
    signs = SYMBOL_FONTS.get(font.lower())
    if signs is None:
        return text

    # Office may store such a letter at U+F000 and up.
    letters = (chr(ord(letter) - 0xF000) if "\uf000" <= letter <= "\uf0ff" else letter for letter in text)
    return "".join(
        letter if letter.isspace() or letter > "ÿ" else signs.get(letter, f"[{font} sign {ord(letter)}]")
        for letter in letters
    )


def bullet(letter: str, font: str) -> str:
    """Only a tick or a box says more than a dash does."""
    sign = in_font(letter, font)
    return sign if sign in tuple("✓✔✗✘☐☑☒") else "-"


def labelled(label: str, text: str) -> str:
    return f"[{label}: {text.strip()}]" if text.strip() else f"[{label}]"


def proposed(change: str, author: str | None, text: str = "") -> str:
    return with_spaces_of(text, labelled(f"Proposed {change}{by(author)}", text))


def comment(author: str | None, text: str, subject: str = "") -> str:
    subject = subject.strip()
    subject = subject if len(subject) <= 200 else f"{subject[:100]} … {subject[-100:]}"
    return labelled(f"Comment{by(author)}" + (f' on "{subject}"' if subject else ""), text)


def by(author: str | None) -> str:
    return f" by {author}" if author and author.strip() else ""


def linked(text: str, address: str) -> str:
    return with_spaces_of(text, f"[{text.strip()}]({address})") if address else text


def with_spaces_of(text: str, mark: str) -> str:
    """The spaces at its ends keep a text apart from its neighbours."""
    return " " * text.startswith(" ") + mark + " " * text.endswith(" ")


def tick_box(is_ticked: bool) -> str:
    return "☒" if is_ticked else "☐"


def drop_down(chosen: str, choices: list[str]) -> str:
    return labelled("Drop-down", f"{chosen.strip()} (choices: {', '.join(choices)})")


def numeral(number: int, style: str) -> str:
    """A list's number in the style of 1, 01, a, A, i or I."""
    if style in ("a", "A") and 0 < number < 1000:
        repeats, letter = divmod(number - 1, 26)
        return chr(ord(style) + letter) * (repeats + 1)
    if style in ("i", "I") and 0 < number < 4000:
        roman = "M" * (number // 1000)
        for digit, signs in zip(f"{number % 1000:03}", ("CDM", "XLC", "IVX"), strict=True):
            places = ("", "0", "00", "000", "01", "1", "10", "100", "1000", "02")[int(digit)]
            roman += "".join(signs[int(place)] for place in places)
        return roman if style == "I" else roman.lower()
    return f"{number:02}" if style == "01" else str(number)
