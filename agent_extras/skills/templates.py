"""Fills in the placeholders of a skill or command, in the forms of Claude Code and gemini-cli. It runs nothing."""

import re
import shlex
from dataclasses import dataclass, field

# !`git status`, or a fenced block that opens with ```!
MARKDOWN_SNIPPET = re.compile(r"(?<![^\s(\"'=:*])!`([^`\n]+)`|^[ \t]*```![ \t]*\n(.*?)\n[ \t]*```", re.M | re.S)
# !{git diff}, in which braces may be nested three deep, as in !{echo '{"a": {{args}}}'}
TOML_SNIPPET = re.compile(r"!\{((?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})+)\}")
TOML_FILE = re.compile(r"@\{([^{}\n]+)\}")  # @{docs/style.md}
NUMBERED = re.compile(r"(?<!\\)\$\d(?!\d|[.,]\d)")  # $1, but not \$1, $100 or $1.50
CLOSED_QUOTES = re.compile(r"""(?:[^'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*""", re.DOTALL)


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
            command = self.replace(match[match.lastindex or 0], in_shell=True).strip()
            prompt.snippets.append(command)
            prompt.text += f"{self.replace(template[position : match.start()])}[the output of `{command}`]"
            position = match.end()
        prompt.text += self.replace(template[position:])
        return prompt

    def replace(self, text: str, in_shell: bool = False) -> str:
        def value_of(match: re.Match[str]) -> str:
            placeholder = match[0]
            if placeholder not in self.values:
                return placeholder
            if not in_shell:
                return self.values[placeholder]

            quote = CLOSED_QUOTES.sub("", text[: match.start()], count=1)[:1]  # the one that is open here, if any
            if quote == "'" and NUMBERED.fullmatch(placeholder):  # as in awk '{print $1}'
                return placeholder
            if not quote and placeholder == "$ARGUMENTS":
                return shlex.join(self.words)
            quoted = shlex.quote(self.values[placeholder])
            return quoted if quoted == self.values[placeholder] else f"{quote}{quoted}{quote}"

        return re.sub(
            rf"\{{\{{args\}}\}}|\$ARGUMENTS\[\d+\]|{NUMBERED.pattern}|\$\{{\w+\}}|\$[A-Za-z_]\w*", value_of, text
        )


def split_words(typed: str) -> list[str]:
    try:
        return shlex.split(typed.replace("\\", "\\\\"))  # a backslash is no escape, as in a path on Windows
    except ValueError:  # such as an apostrophe
        return typed.split()
