"""The process that searches. It reads a query as JSON, and prints each result as soon as it has it."""

import codecs
import io
import json
import os
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path

from agent_extras.files.documents import has_document_name
from agent_extras.files.search_documents import DocumentSearch
from agent_extras.files.search_listing import Glob, files_under
from agent_extras.files.search_prefilter import Prefilter
from agent_extras.files.text import decode, numbered_lines, read_start
from tools import EDIT_BYTES, PAGE_BYTES, PAGE_LINES, ToolError, is_secret, scrub

OUTPUT_BYTES = PAGE_BYTES - 2000
LINE_WIDTH = 300
BLOCK_BYTES = 100_000
FILES_ALONE = 1000  # up to here, starting more processes would not pay
FILES_IN_BATCH = 250
MOST_PROCESSES = 8

GAP = "--"  # between groups of lines, as in grep
READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)
WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

SKIPPED = "(Ignored files, binaries, links and secrets are skipped. An ignored file or folder is searched as the path.)"
NO_MATCHES = f"""No matches. {SKIPPED}
The pattern is looked for inside files, line by line. To find files by name, give an empty pattern and a glob."""
NO_FILES = f"There is no file to search here. {SKIPPED}"
NO_FILE_FITS = f"No file fits the glob, so nothing was searched. A glob is like *.py or src/**/*.{{js,ts}}. {SKIPPED}"
OTHER_DIALECT = "\nThe pattern is Python's: write | \\b \\d where grep has \\| \\< [[:digit:]]."
GREP_SIGN = re.compile(r"\\[|<]|\[:[a-z]+:\]")
MORE = "[There may be more. Narrow the pattern, path or glob.]"


class Query:
    def __init__(self, pattern: str, start: str, glob: str, context: int, root: str) -> None:
        self.expression = re.compile(pattern)
        self.prefilter = Prefilter(pattern)
        self.start = start
        self.root = Path(root)
        self.root_prefix = os.path.join(root, "")
        self.glob = Glob(glob, self.root) if glob.strip() else None
        self.context = min(max(context, 0), PAGE_LINES)

    def files(self) -> Iterator[str]:
        is_folder = os.path.isdir(self.start)
        for file in files_under(Path(self.start), self.root) if is_folder else [self.start]:
            if not self.glob or self.glob.fits(self.name_of(file)):
                yield file

    def name_of(self, file: str) -> str:
        return file.removeprefix(self.root_prefix)

    def is_hidden(self, file: str) -> bool:
        return file != self.start and is_secret(file)  # a secret that is named as the path has been asked about

    def is_document(self, file: str) -> bool:
        """Text that only has such a name, as an old README.doc, is searched as text."""
        if not has_document_name(file) or not self.expression.pattern or self.is_hidden(file):
            return False
        with suppress(OSError), open(file, "rb") as stream:
            return not decode(stream.read(8000))
        return True


def main() -> None:
    try:
        query = Query(**json.load(sys.stdin))
    except re.error as error:
        sys.exit(f"Not a valid regular expression ({error}). Put \\ before any of ()[]{{}}.*+?|")

    documents = DocumentSearch(query.name_of, partial(matches_in, query))
    files = documents.others(query.files(), query.is_document)
    first_files = list(islice(files, FILES_ALONE))
    if not first_files and not documents.files:
        emit(NO_FILE_FITS if query.glob else NO_FILES)
        return

    size = emit_lines(chain(results(query, first_files), results_in_parallel(query, files)), 0)
    if documents.files and size <= OUTPUT_BYTES:
        size = emit_lines(documents.results(found_any=bool(size)), size)

    if size > OUTPUT_BYTES:
        emit(MORE)
    elif not size:
        emit(NO_MATCHES + (OTHER_DIALECT if GREP_SIGN.search(query.expression.pattern) else ""))
    for note in documents.notes():
        emit(f"\n{note}")


def emit_lines(lines: Iterable[str], size: int) -> int:
    """Until the output, of which `size` bytes are written, is full. Returns its new size."""
    for line in lines:
        if size or line != GAP:
            size += emit(line + "\n")
        if size > OUTPUT_BYTES:
            break
    return size


def emit(text: str) -> int:
    size = sys.stdout.buffer.write(scrub(text).encode())
    sys.stdout.buffer.flush()
    return size


def results_in_parallel(query: Query, files: Iterator[str]) -> Iterator[str]:
    """This process goes on listing files while others read them. The order is kept."""
    batches = iter(lambda: list(islice(files, FILES_IN_BATCH)), [])
    first_batch = next(batches, None)
    if not first_batch:
        return

    import multiprocessing

    try:
        pool = multiprocessing.Pool(min(os.cpu_count() or 1, MOST_PROCESSES))
    except (OSError, ImportError):  # some containers have no semaphores
        yield from results(query, chain(first_batch, files))
        return

    with pool:
        for lines in pool.imap(partial(first_results, query), chain([first_batch], batches)):
            yield from lines


def first_results(query: Query, files: list[str]) -> list[str]:
    """No more than could be shown."""
    lines = []
    size = 0
    for line in results(query, files):
        lines.append(line)
        size += len(line)
        if size > PAGE_BYTES:
            break
    return lines


def results(query: Query, files: Iterable[str]) -> Iterator[str]:
    if not query.expression.pattern:
        yield from (query.name_of(file) for file in files if not query.is_hidden(file))
        return

    for file in files:
        try:
            if may_match(query, file):
                yield from matches_in(query, query.name_of(file), lines_of(Path(file)))
        except (OSError, ToolError):  # it has just gone, or is not ours to read
            continue


def may_match(query: Query, file: str) -> bool:
    """The quick look, which rules out nearly every file without decoding it."""
    descriptor = os.open(file, READ_FLAGS)
    try:
        block = os.read(descriptor, BLOCK_BYTES)
        if block.find(0, 0, 8000) >= 0 or block.startswith(WIDE_BOMS):  # binary, or UTF-16, which no needle fits
            return not query.is_hidden(file) and decode(block[:8000]) is not None

        for lines in [block] if len(block) < BLOCK_BYTES else whole_lines(block, descriptor):
            if candidates := query.prefilter.candidates(lines):
                if query.is_hidden(file):
                    return False
                if any_line_may_match(query.expression, candidates):
                    return True
        return False
    finally:
        os.close(descriptor)


def whole_lines(first_block: bytes, descriptor: int) -> Iterator[bytes]:
    """A large file in blocks that end where a line does."""
    with open(descriptor, "rb", closefd=False) as stream:
        block = first_block
        while block:
            yield block if block.endswith(b"\n") else block + stream.readline(EDIT_BYTES)
            block = stream.read(BLOCK_BYTES)


def any_line_may_match(expression: re.Pattern[str], lines: bytes) -> bool:
    try:
        text = lines.decode().replace("\r\n", "\n")
    except UnicodeDecodeError:
        return True  # the encoding can be told only from the whole file

    if "\r" in text or "\ufeff" in text:  # and so can what these mean
        return True
    return any(map(expression.search, text.removesuffix("\n").split("\n")))


def lines_of(file: Path) -> Iterable[tuple[int, str]]:
    data, size = read_start(file)
    document = decode(data)
    if not document:
        return []
    if size > len(data):
        return numbered_lines(file, document)
    return enumerate(io.StringIO(document.plain), 1)


def matches_in(query: Query, name: str, lines: Iterable[tuple[int, str]]) -> Iterator[str]:
    """As grep gives them: `name:7: text` for a match, and `name-8- text` for a line of context."""
    before: deque[tuple[int, str]] = deque(maxlen=query.context)
    last_match = 0

    for number, line in lines:
        line = line.removesuffix("\n")
        if match := query.expression.search(line):
            if query.context and (not last_match or number - last_match > 2 * query.context + 1):
                yield GAP
            yield from (f"{name}-{earlier}- {excerpt(text)}" for earlier, text in before)
            yield f"{name}:{number}: {excerpt(line, match.start())}"
            before.clear()
            last_match = number
        elif last_match and number - last_match <= query.context:
            yield f"{name}-{number}- {excerpt(line)}"
        elif query.context:
            before.append((number, line[:LINE_WIDTH]))


def excerpt(line: str, position: int = 0) -> str:
    begin = max(0, position - 100) if len(line) > LINE_WIDTH else 0
    return line[begin : begin + LINE_WIDTH].rstrip()
