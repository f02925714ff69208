"""When sed only reads. Its scripts can write files (w), read others (r) and run programs (e), so they are parsed."""

import re

from agent_extras.shell.arguments import OptionSpec
from agent_extras.shell.place import Place

SED = OptionSpec(flags="nErsuz", valued="e", long="expression= quiet regexp-extended silent")


def regex_before(delimiter: str) -> str:
    """Versions of sed disagree on where s/[/]/x/ ends, so a delimiter between brackets is not understood."""
    in_brackets = rf"\[:\w+:\] | [^][\\\n{delimiter}] | \\[^][\n{delimiter}]"
    return rf"(?: \\. | \[ \^?+ \]?+ (?:{in_brackets})*+ \] | [^[\\\n{delimiter}] )*+"


def substitution(delimiter: str) -> str:
    replacement = rf"(?: \\. | [^\\\n{delimiter}] )*+"
    return rf"s[{delimiter}] {regex_before(delimiter)} [{delimiter}] {replacement} [{delimiter}] [gpiI0-9]*"


ADDRESS = rf"(?: [0-9]+(?:~[0-9]+)? | \+[0-9]+ | \$ | /{regex_before('/')}/I? )"  # 10, 1~2, +5, $ or /def main/
ACTION = "|".join(["[pPdDnNgGhHxqQl=]", *map(substitution, "/|,#")])
# Such as `10,40p`, `/a/,/b/{`, `s/a/b/g` or `}`. It is compiled on first use, which takes some milliseconds.
HARMLESS_STEP = rf"""[ \t\n;]*+ (?:{ADDRESS} (?:[ ]*,[ ]*{ADDRESS})? )? [ ]*+ !? [ ]*+
    (?: \{{ | (?:{ACTION}|\}}) [ ]*+ (?=[;\n}}]|\Z) )"""


def sed_only_reads(words: list[str], place: Place) -> bool:
    arguments = SED.sort(words)
    scripts = arguments.values("-e", "--expression")
    files = arguments.operands if scripts else arguments.operands[1:]
    if words[len(words) - len(arguments.operands) :] != arguments.operands:  # BSD's sed takes options only at the start
        return False
    return all(map(is_harmless, scripts or arguments.operands[:1])) and place.may_read(*files)


def is_harmless(script: str) -> bool:
    position = 0
    while step := re.compile(HARMLESS_STEP, re.VERBOSE).match(script, position):
        position = step.end()
    return not script[position:].strip(" \t\n;")
