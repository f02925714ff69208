"""A strict parser for the small part of the shell's language whose meaning can be told before it runs.

It knows words, quotes, globs, comments, `|`, `&&`, `||`, `;`, `< file`, and redirections that write to no file.
Anything else raises NotUnderstood, and so asks. A parser of the whole language would not do: it has to guess
where this one refuses, and tree-sitter-bash, for one, takes a next line of `\\rm x` for two more arguments.
"""

import glob
import re
import sys
from dataclasses import dataclass, field


class NotUnderstood(ValueError):
    """The shell would do something here that cannot be told from the text."""


@dataclass(frozen=True)
class Word:
    text: str  # without its quotes
    pattern: str = ""  # for Python's glob, if the shell would expand it


@dataclass
class SimpleCommand:
    """One program with its arguments: a part of a pipeline or chain."""

    after: str  # the operator before it: "|", "&&", "||", or ";", which also stands for a new line and the start
    words: list[Word] = field(default_factory=list)
    inputs: list[Word] = field(default_factory=list)  # files named after <

    @property
    def texts(self) -> list[str]:
        return [word.text for word in self.words]


LONGEST_COMMAND = 20_000
RESERVED = {"!", "if", "then", "elif", "else", "fi", "for", "select", "while", "until", "do", "done", "case", "esac"}
RESERVED |= {"function", "coproc"}

TOKEN = re.compile(
    r"""(?P<blank>    [ \t]+ | \\\n | \#[^\n]* )
      | (?P<operator> && | \|\| | [|;\n] )
      | (?P<discard>  [12]?>&[12] | [12]?>>?[ ]*/dev/null           # 2>&1, 2>/dev/null
                    | &>[ ]*/dev/null(?=[ ]*(?:[|;\n]|&&|\Z)) )     # sh would run any words that followed this
      | (?P<input>    <[ ]* )""",
    re.VERBOSE,
)
PIECE_OF_WORD = re.compile(
    r"""  (?P<plain>    [\w./:=@%+,^!\#-]+ | [^\0-\x7f] | (?<=\w)~ | \{\w*\} )  # HEAD~1, not ~/a or {a,b}
      |   (?P<wildcard> [*?] | \[(?:0-9|\w)+\] )
      | \\(?P<escaped>  [^\n] )
      |  '(?P<single>   [^']* )'
      |  "(?P<double>   (?: [^"$`\\] | \\[^\n] | \$(?=["|)/ \\]) )*+ )"          # "end$", not "$HOME" or "`date`"
    """,
    re.VERBOSE,
)
ESCAPE_IN_DOUBLE_QUOTES = re.compile(r'\\([$`"\\])')  # before any other character, as in "a\|b", the backslash stays
WORD_ENDS = " \t\n|&;"

# Even in quotes there is no & or %, because a program such as npm is a batch file, whose arguments cmd reads again.
POWERSHELL_WORD = re.compile(r"""[\w./\\:=+-]+|'[\w ./\\:=+,*-]+'|"[\w ./\\:=+,*-]+\"""")
SPACES = re.compile(" +")


def parse(text: str) -> list[SimpleCommand]:
    """The commands of a command line, as this system's shell would read it."""
    if len(text) > LONGEST_COMMAND or "\0" in text:
        raise NotUnderstood(text)
    return [parse_powershell(text)] if sys.platform == "win32" else parse_bash(text)


def parse_bash(text: str) -> list[SimpleCommand]:
    commands = [SimpleCommand(";")]
    position = 0
    while position < len(text):
        command = commands[-1]
        token = TOKEN.match(text, position)
        if token is None:
            word, position = read_word(text, position)
            command.words.append(word)
        elif token["input"]:
            word, position = read_word(text, token.end())
            command.inputs.append(word)
        else:
            position = token.end()
            if token["discard"]:
                expect_end_of_word(text, position)
            if token["discard"] and not command.words:
                raise NotUnderstood(text)
            if token["operator"] and command.words:
                commands.append(SimpleCommand(token["operator"].replace("\n", ";")))
            elif token["operator"] and (token["operator"] != "\n" or command.inputs):
                raise NotUnderstood(text)

    if commands[-1] == SimpleCommand(";"):
        commands.pop()
    if not commands or any(not command.words or command.words[0].text in RESERVED for command in commands):
        raise NotUnderstood(text)
    return commands


def read_word(text: str, start: int) -> tuple[Word, int]:
    """The word that begins here, and the position after it."""
    literal = pattern = ""
    has_wildcard = False
    position = start
    while piece := PIECE_OF_WORD.match(text, position):
        kind = piece.lastgroup or ""
        characters = ESCAPE_IN_DOUBLE_QUOTES.sub(r"\1", piece[kind]) if kind == "double" else piece[kind]
        literal += characters
        pattern += characters if kind == "wildcard" else glob.escape(characters)
        has_wildcard = has_wildcard or kind == "wildcard"
        position = piece.end()

    if position == start or text[start] == "#":
        raise NotUnderstood(text)
    expect_end_of_word(text, position)
    return Word(literal, pattern if has_wildcard else ""), position


def expect_end_of_word(text: str, position: int) -> None:
    if position < len(text) and text[position] not in WORD_ENDS:
        raise NotUnderstood(text)


def parse_powershell(text: str) -> SimpleCommand:
    """Only one plain command is understood."""
    text = text.strip().removesuffix(" 2>&1")
    words = POWERSHELL_WORD.findall(text)
    if not words or SPACES.sub(" ", " ".join(words)) != SPACES.sub(" ", text):
        raise NotUnderstood(text)
    return SimpleCommand(";", [Word(word.strip("'\"")) for word in words])
