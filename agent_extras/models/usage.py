"""What a Session must know of a request's tokens, beyond the counts that it reports."""

from agent import Usage


class PartUsage(Usage):
    """Of one request of a reply that may take several. As an event, it is a plain `usage`."""

    type = "usage"

    def __init__(self, counts: Usage, tier: str, is_last: bool) -> None:
        super().__init__(counts.input_tokens, counts.cached_tokens, counts.output_tokens)
        self.tier = tier  # that served it
        self.is_last = is_last
