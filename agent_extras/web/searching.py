"""web_search: a Gemini request of its own, with Google Search as its only tool.

Kept apart, a search leaves no steps in the conversation that another model could not take, and Google sees only
the query.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from agent import Gemini, ModelError, Usage
from agent_extras.cancelling import interruptibly
from tools import Failure, Json, Tool, ToolError, Workspace, safe

USD_PER_QUERY = 14 / 1000  # after the month's free ones, which we cannot count
INSTRUCTION = "Search the web, and answer from what you find. Be brief, and keep exact names, numbers and dates."


@dataclass(frozen=True)
class WebSource:
    title: str
    url: str


@dataclass
class SearchReport:
    """What one search found and cost. Google's terms want the answer and the suggestions shown to the person."""

    query: str
    answer: str = ""
    sources: list[WebSource] = field(default_factory=list)
    suggestions: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=lambda: Usage(0, 0, 0))
    billed_queries: int = 0  # the model may make several of one
    completed: bool = False

    @property
    def price_usd(self) -> float:
        """Of the queries alone. The tokens in `usage` cost what the model's tokens do."""
        return self.billed_queries * USD_PER_QUERY

    def source_lines(self) -> list[str]:
        return [f"Source: {source.title} {source.url}" for source in self.sources]

    def lines(self) -> list[str]:
        """For the person. They hold text from the web, so show them as plain text."""
        suggestions = [f"Search Google for: {suggestion}" for suggestion in self.suggestions]
        return [*self.answer.splitlines(), *self.source_lines(), *suggestions]


def search_tool(model: Gemini, report: Callable[[SearchReport], None]) -> Tool:
    """It asks nothing: the query goes to the API that already has the whole conversation."""

    @safe
    def web_search(query: str, *, workspace: Workspace) -> str:
        """Search the web with Google."""
        if not query.strip():
            raise ToolError("Give a query.")

        body = {
            "input": [{"type": "user_input", "content": [{"type": "text", "text": query}]}],
            "system_instruction": INSTRUCTION,
            "tools": [{"type": "google_search"}],
        }
        try:
            found = interruptibly(lambda: read_search(query, model.post(body)), workspace.cancelled)
        except ModelError as error:
            return Failure(f"The search failed: {error} If it fails again, do without it, and say so.")

        report(found)
        if not found.completed or not found.answer.strip():
            return Failure("The search gave no whole answer. Try once more, in other words.")
        return "\n".join([found.answer, "", *(found.source_lines() or ["No source was named."])])

    return Tool.of(web_search)


def read_search(query: str, events: Iterable[Json]) -> SearchReport:
    found = SearchReport(query)

    for event in events:
        if event.get("error"):
            raise ModelError(str(event["error"]))
        if event.get("event_type") == "interaction.completed":
            read_ending(found, event["interaction"])
        elif piece := event.get("delta") or event.get("step"):
            read_piece(found, piece)

    found.sources = list(dict.fromkeys(found.sources))
    found.suggestions = list(dict.fromkeys(found.suggestions))
    return found


def read_piece(found: SearchReport, piece: Json) -> None:
    """A step's start or one of its deltas. Either may hold the content."""
    kind = piece.get("type")
    if kind == "text":
        found.answer += piece.get("text", "")
    elif kind == "model_output":
        for block in piece.get("content") or ():
            read_piece(found, block)
    elif kind == "google_search_call":
        found.billed_queries += len(piece.get("arguments", {}).get("queries") or ())
    elif kind == "google_search_result":
        for result in piece.get("result") or ():
            found.suggestions += link_texts(result.get("search_suggestions") or "")

    for annotation in piece.get("annotations") or ():
        if annotation.get("url"):
            found.sources.append(WebSource(annotation.get("title", ""), annotation["url"]))


def read_ending(found: SearchReport, interaction: Json) -> None:
    usage = interaction.get("usage") or {}
    found.completed = interaction.get("status") == "completed"
    found.usage = Usage(
        usage.get("total_input_tokens") or 0,
        usage.get("total_cached_tokens") or 0,
        (usage.get("total_output_tokens") or 0) + (usage.get("total_thought_tokens") or 0),
    )

    # Google's own count, where it gives one, is what is billed.
    if counts := usage.get("grounding_tool_count"):
        found.billed_queries = sum(count.get("count") or 0 for count in counts)


def link_texts(html: str) -> list[str]:
    """The suggestions come as a strip of HTML buttons, which a terminal cannot show."""
    from bs4 import BeautifulSoup

    return [link.get_text().strip() for link in BeautifulSoup(html, "html.parser").find_all("a")] if html else []
