"""The recordings of Gemini that the tests know. Any other file beside them is ignored."""

# For each: how the task ends, after how many requests, and something that its events show.
RECORDINGS = {
    "400_bad_key.json": ("error", 1, "aistudio.google.com/apikey"),
    "400_overflow.json": ("error", 1, "/clear"),
    "400_sse_framed.sse": ("error", 1, "invalid argument"),
    "400_thinking_level.json": ("error", 1, "other thinking level"),
    "402_credits.json": ("error", 1, "credits are depleted"),
    "404_retired_model.json": ("error", 1, "gemini-3.5-flash-lite"),
    "cached_text.sse": ("done", 1, "cached_tokens=34348"),
    "call_3.8.sse": ("done", 2, "ToolCall("),
    "call_no_args.sse": ("done", 2, "arguments={}"),
    "empty_thought_only.sse": ("done", 2, "was empty"),
    "hydrogen_summary_call.sse": ("done", 2, "Thought("),
    "incomplete_thought_only.sse": ("error", 1, "output cap"),
    "parallel_calls.sse": ("done", 2, "{'city': 'Porto'}"),
    "same_tool_twice.sse": ("done", 2, "{'x': 10, 'y': 20}"),
    "search_2.5.sse": ("done", 1, "biologically plausible mechanisms"),
    "search_then_call.sse": ("done", 2, "Mount Elbrus"),
    "signature_only.sse": ("done", 1, "Text("),
    "structured_output.sse": ("done", 1, """answer='{"name":"Paris","country":"France"}'"""),
    "text_after_tool.sse": ("done", 1, "answer='The weather in San Francisco right now"),
    "text_stateless.sse": ("done", 1, "Text("),
    "thinking_stream.sse": ("done", 1, "Thought("),
    "tool_call.sse": ("done", 2, "{'location': 'San Francisco'}"),
    "url_context.sse": ("done", 1, 'answer="The Interactions API is'),
    "vertex_text.sse": ("done", 1, "input_tokens=160, cached_tokens=0, output_tokens=29"),
}
