"""Sorts a program's arguments into options and operands, knowing only the options that are listed as harmless."""

from dataclasses import dataclass, field

from agent_extras.shell.syntax import NotUnderstood

DIGITS = "0123456789"  # as flags, for `head -20` and `git diff -U5`


@dataclass
class Arguments:
    options: list[tuple[str, str]] = field(default_factory=list)  # such as ("-n", "") and ("--include", "*.py")
    operands: list[str] = field(default_factory=list)
    late_values: list[str] = field(default_factory=list)  # of options after an operand, which BSD takes for files

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.options)

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]


@dataclass(frozen=True)
class OptionSpec:
    """A long option must be written in full: getopt would take grep's --file for our --files-with-matches."""

    flags: str = ""  # the letters that take no value
    valued: str = ""  # the letters that need one
    long: str = ""  # names without their dashes; one that ends in = needs a value

    def sort(self, words: list[str]) -> Arguments:
        arguments = Arguments()
        remaining = iter(words)
        for word in remaining:
            if word == "--":
                arguments.operands += remaining
            elif word == "-" or not word.startswith("-"):
                arguments.operands.append(word)
            else:
                for name, value in self.read_long(word) if word.startswith("--") else self.read_short(word):
                    if value is None:
                        value = next(remaining, "")
                        arguments.late_values += [value] if arguments.operands else []
                    arguments.options.append((name, value))
        return arguments

    def read_long(self, word: str) -> list[tuple[str, str | None]]:
        """The option and its value, which is None if the next word holds it."""
        name, equals, value = word.partition("=")
        known = self.long.split()
        if name[2:] in known:
            return [(name, value)]
        if name[2:] + "=" in known:
            return [(name, value if equals else None)]
        raise NotUnderstood(word)

    def read_short(self, word: str) -> list[tuple[str, str | None]]:
        options: list[tuple[str, str | None]] = []
        for position, letter in enumerate(word[1:], 1):
            if letter in self.valued:
                return [*options, ("-" + letter, word[position + 1 :] or None)]
            if letter not in self.flags:
                raise NotUnderstood(word)
            options.append(("-" + letter, ""))
        return options
