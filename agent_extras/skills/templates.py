"""Fills in the placeholders of a skill or command, in the forms of Claude Code and gemini-cli. It runs nothing."""

import os
import re
import shlex
import sys
from dataclasses import dataclass, field

from agent import UsageError

# !`git status`, or a fenced block that opens with ```!
MARKDOWN_SNIPPET = re.compile(r"(?<![^\s(\"'=:*])!`([^`\n]+)`|^[ \t]*```![ \t]*\n(.*?)\n[ \t]*```", re.M | re.S)
# !{git diff}, in which braces may be nested three deep, as in !{echo '{"a": {{args}}}'}
TOML_SNIPPET = re.compile(r"!\{((?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})+)\}")
TOML_FILE = re.compile(r"(?<!\w)@\{([^{}\n]+)\}")  # @{docs/style.md}, but not stash@{0}
NUMBERED = re.compile(r"(?<!\\)\$\d(?!\d|[.,]\d)")  # $1, but not \$1, $100 or $1.50
PLACEHOLDER = re.compile(rf"\{{\{{args\}}\}}|\$ARGUMENTS\[\d+\]|{NUMBERED.pattern}|\$\{{\w+\}}|\$[A-Za-z_]\w*")
CLOSED_QUOTES = re.compile(r"""(?:[^'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*""", re.DOTALL)
# After these, as in "$(cat, a comment or a here-document, counting quotes does not tell how the shell reads a word.
OTHER_QUOTING = re.compile(r"""\$[(\['"]|\$\{(?!\w+\})|`|<<|\(\(|\[\[|(?<![^\s;&|()])#|[\\$]\Z""")
PLAIN_WORDS = re.compile(rf"[\w ./:=,+@%~{re.escape(os.sep)}-]*")


@dataclass
class Prompt:
    text: str
    snippets: list[str] = field(default_factory=list)  # shell commands whose output goes with it


class Placeholders:
    """Each stands for some of the words that were typed after the command's name."""

    def __init__(self, typed: str, for_all: str) -> None:
        self.words = split_words(typed)
        self.for_all = for_all
        self.values = {for_all: typed}

    def add_positions(self, template: str, names: list[str]) -> None:
        """Claude Code once counted from $1, and now counts from $0. A template without $0 is taken for the older."""
        first = 0 if "$0" in NUMBERED.findall(template) or "$ARGUMENTS[" in template else 1
        for index, word in enumerate(self.words):
            self.values |= {f"${index + first}": word, f"$ARGUMENTS[{index}]": word}
        self.values |= {f"${name}": word for name, word in zip(names, self.words + [""] * len(names), strict=False)}

    def fill(self, template: str, snippet: re.Pattern[str]) -> Prompt:
        """In one pass, so that nothing in the typed words becomes a placeholder or a snippet."""
        prompt, position = Prompt(""), 0
        for match in snippet.finditer(template):
            command = PLACEHOLDER.sub(self.in_shell, match[match.lastindex or 0]).strip()
            prompt.snippets.append(command)
            prompt.text += f"{self.in_prose(template[position : match.start()])}[the output of `{command}`]"
            position = match.end()
        prompt.text += self.in_prose(template[position:])
        return prompt

    def in_prose(self, text: str) -> str:
        if self.for_all == "{{args}}":
            text = TOML_FILE.sub(r'@"\1"', text)
        return PLACEHOLDER.sub(lambda match: self.values.get(match[0], match[0]), text)

    def in_shell(self, match: re.Match[str]) -> str:
        """Raises UsageError where the words cannot be quoted for certain, which in PowerShell is anywhere."""
        placeholder, before = match[0], match.string[: match.start()]
        quote = CLOSED_QUOTES.sub("", before, count=1)[:1].strip("\\")  # the one that is open here, if any
        if placeholder not in self.values or (quote == "'" and NUMBERED.fullmatch(placeholder)):  # awk '{print $1}'
            return placeholder

        value = self.values[placeholder]
        words = self.words if placeholder == "$ARGUMENTS" and not quote else [value]
        if all(map(PLAIN_WORDS.fullmatch, words)):
            return value if quote else shlex.join(words)
        if sys.platform == "win32" or OTHER_QUOTING.search(before):
            raise UsageError(f"The shell might take {value!r} for code in `{match.string}`. Give plain words.")
        return f"{quote}{shlex.join(words)}{quote}"


def split_words(typed: str) -> list[str]:
    try:
        return shlex.split(typed.replace("\\", "\\\\"))  # a backslash is no escape, as in a path on Windows
    except ValueError:  # such as an apostrophe
        return typed.split()
