"""The little of bash in which most tests write their commands, for Windows: `python small_shell.py COMMAND`.

It has lists, pipes, redirections, loops, globs and variables, and the programs of small_programs.py. At anything else
it writes the reason into the file that $NEEDS_POSIX names, so that the test is skipped.
"""

import glob
import io
import os
import re
import sys
from contextlib import ExitStack

sys.path.insert(0, os.path.dirname(__file__))

from small_programs import PROGRAMS, Streams, Unsupported  # noqa: E402

PIECE = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\;&|<>()]+"""
TOKEN = re.compile(rf"(?s)#[^\n]*|[12]?>&[12]|[12]?>>?|&&|\|\||(?:{PIECE})+|\S|\n")
REDIRECTION = re.compile(r"([12]?)(>&[12]|>>?)|<")
VARIABLE = re.compile(r"\\([$\"\\`])|\$(\$|\?|\w+|\{\w+\})|(\$[({!@]|`)")
BRACES = re.compile(r"\{(?:(\d+)\.\.(\d+)|([^{}]*,[^{}]*))\}")
WINDOWS_PATH = re.compile(r"\b[A-Z]:\\[\w\\.~-]*")
SEPARATORS = (";", "\n", "&&", "||")


def parse_list(tokens, until=None):
    """Pairs of the separator before a pipeline, and the pipeline."""
    items, separator = [], ";"
    while tokens and tokens[0] != until:
        if tokens[0] in SEPARATORS:
            separator = tokens.pop(0)
            continue
        pipeline = [parse_command(tokens)]
        while tokens[:1] == ["|"]:
            del tokens[0]
            pipeline.append(parse_command(tokens))
        items.append((separator, pipeline))
    del tokens[:1]
    return items


def parse_command(tokens):
    """Its words, and for a loop also its condition and its body."""
    if tokens[0] in ("while", "until"):
        return [tokens.pop(0)], parse_list(tokens, "do"), parse_list(tokens, "done")

    words = []
    while tokens and tokens[0] not in (*SEPARATORS, "|"):
        words.append(tokens.pop(0))
    is_known = words and (words[0] == "for" or words[0] in PROGRAMS or "python" in words[0].lower())
    if not is_known or {"&", "(", ")"} & set(words):
        raise Unsupported(" ".join(words))
    if words[0] == "for":
        return words, parse_list(tokens, "do"), parse_list(tokens, "done")
    return words, None, None


class Shell:
    def __init__(self, stops_at_failure):
        self.stops_at_failure = stops_at_failure
        self.variables = {"$": str(os.getpid()), "?": "0"}

    def run_list(self, items, streams):
        code = 0
        for separator, pipeline in items:
            if code and self.stops_at_failure and separator in (";", "\n"):
                break
            if separator != ("&&" if code else "||"):
                code = self.run_pipeline(pipeline, streams)
                self.variables["?"] = str(code)
        return code

    def run_pipeline(self, pipeline, streams):
        """One stage after the other."""
        stdin = streams.stdin
        for command in pipeline[:-1]:
            pipe = io.BytesIO()
            self.run_command(*command, Streams(stdin, pipe, streams.stderr))
            stdin = io.BytesIO(pipe.getvalue())
        return self.run_command(*pipeline[-1], Streams(stdin, streams.stdout, streams.stderr))

    def run_command(self, words, condition, body, streams):
        if words[0] == "for":
            for value in [match for word in words[3:] for match in self.expand(word)]:
                self.variables[words[1]] = value
                self.run_list(body, streams)
        elif body is not None:
            while bool(self.run_list(condition, streams)) == (words[0] == "until"):
                self.run_list(body, streams)
        else:
            try:
                return self.run_program(iter(words), streams)
            except OSError as error:
                streams.stderr.write(f"{words[0]}: {error}\n".encode())
                return 1
        return 0

    def run_program(self, words, streams):
        argv, ends = [], list(streams)
        with ExitStack() as opened:
            for word in words:
                if not (redirection := REDIRECTION.fullmatch(word)):
                    argv += self.expand(word) if argv else [word.strip("'\"")]
                elif "&" in word:
                    ends[int(redirection[1] or 1)] = ends[int(word[-1])]
                else:
                    name = self.expand(next(words))[0].replace("/dev/null", os.devnull)
                    mode = {None: "rb", ">": "wb", ">>": "ab"}[redirection[2]]
                    ends[0 if word == "<" else int(redirection[1] or 1)] = opened.enter_context(open(name, mode, 0))
            return PROGRAMS.get(argv[0], PROGRAMS["python"])(Streams(*ends), *argv[1:]) or 0

    def expand(self, word):
        if word in ("<", "&"):
            raise Unsupported(word)
        if not set(word) & set("'\"$") and (braces := BRACES.search(word)):
            choices = range(int(braces[1]), int(braces[2]) + 1) if braces[1] else braces[3].split(",")
            return [one for choice in choices for one in self.expand(word.replace(braces[0], str(choice), 1))]

        text = pattern = ""
        for piece in re.findall(PIECE, word, re.DOTALL):
            if piece[0] in "'\\":
                value = piece[1:].removesuffix("'") if piece[0] == "'" else piece[1]
            else:
                value = VARIABLE.sub(self.value_of, piece[1:-1] if piece[0] == '"' else piece)
            if piece[0] not in "'\"\\" and BRACES.search(piece):
                raise Unsupported(piece)
            text += value
            pattern += glob.escape(value) if piece[0] in "'\"\\" else value

        if word.startswith("~"):
            text, pattern = os.path.expanduser(text), os.path.expanduser(pattern)
        matches = sorted(glob.glob(pattern)) if set("*?") & set(pattern) else []
        return [match.replace(os.sep, "/") for match in matches] or [text]

    def value_of(self, match):
        escaped, name, other = match.groups()
        if other or name in ("RANDOM", "PPID"):
            raise Unsupported(match[0])
        return escaped or self.variables.get(name.strip("{}"), os.getenv(name.strip("{}"), ""))


def main(command, flags="-c"):
    command = WINDOWS_PATH.sub(lambda path: path[0].replace("\\", "/"), command)  # or they would be escapes
    tokens = [token for token in TOKEN.findall(command) if not token.startswith("#")]
    try:
        with open(0, "rb", 0) as stdin, open(1, "wb", 0) as stdout, open(2, "wb", 0) as stderr:
            return Shell("e" in flags).run_list(parse_list(tokens), Streams(stdin, stdout, stderr))
    except Unsupported as error:
        with open(os.environ["NEEDS_POSIX"], "w", encoding="utf-8", errors="replace") as file:
            file.write(f"needs bash for {str(error)[:40]!r}")
        return 127


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
