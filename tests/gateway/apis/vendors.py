"""`vendors.py ROOT CASES` has the vendors' own clients ask at ROOT, and prints what each read, as JSON.

CASES is a JSON list of [API, whether to stream]. The clients take seconds to import, so no test does that.
"""

import json
import sys
from dataclasses import asdict

import anthropic
import ollama
import openai
from google import genai

from tests.scripted_wire import Said

HELLO = [{"role": "user", "content": "List the files."}]
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOL = {"name": "sh", "parameters": SCHEMA}


def openai_chat(root, streams):
    request = {"model": "scripted", "messages": HELLO, "tools": [{"type": "function", "function": TOOL}]}
    with openai.OpenAI(base_url=f"{root}/v1", api_key="none", max_retries=0) as client:
        if streams:
            with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
                reply = stream.get_final_completion()
        else:
            reply = client.chat.completions.create(**request)
    message, usage = reply.choices[0].message, reply.usage
    return Said(
        message.content,
        message.reasoning_content,
        tuple((c.id, c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls),
        usage.prompt_tokens,
        usage.completion_tokens,
        usage.prompt_tokens_details.cached_tokens,
    )


def openai_responses(root, streams):
    request = {"model": "scripted", "input": HELLO, "tools": [{"type": "function", **TOOL}]}
    with openai.OpenAI(base_url=f"{root}/v1", api_key="none", max_retries=0) as client:
        if streams:
            with client.responses.stream(**request) as stream:
                reply = stream.get_final_response()
        else:
            reply = client.responses.create(**request)
    return Said(
        reply.output_text,
        "".join(part.text for item in reply.output if item.type == "reasoning" for part in item.summary),
        tuple(
            (i.call_id, i.name, json.loads(i.arguments)) for i in reply.output if i.type == "function_call"
        ),
        reply.usage.input_tokens,
        reply.usage.output_tokens,
        reply.usage.input_tokens_details.cached_tokens,
    )


def anthropic_messages(root, streams):
    tools = [{"name": "sh", "input_schema": SCHEMA}]
    request = {"model": "scripted", "messages": HELLO, "tools": tools, "max_tokens": 1000}
    with anthropic.Anthropic(base_url=root, api_key="none", max_retries=0) as client:
        if streams:
            with client.messages.stream(**request) as stream:
                reply = stream.get_final_message()
        else:
            reply = client.messages.create(**request)
    usage = reply.usage
    return Said(
        "".join(block.text for block in reply.content if block.type == "text"),
        "".join(block.thinking for block in reply.content if block.type == "thinking"),
        tuple((block.id, block.name, block.input) for block in reply.content if block.type == "tool_use"),
        usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
        usage.output_tokens,
        usage.cache_read_input_tokens,
    )


def google_genai(root, streams):
    config = {"tools": [{"function_declarations": [TOOL]}]}
    request = {"model": "scripted", "contents": HELLO[0]["content"], "config": config}
    with genai.Client(vertexai=False, api_key="none", http_options={"base_url": root}) as client:
        models = client.models
        chunks = (
            list(models.generate_content_stream(**request))
            if streams
            else [models.generate_content(**request)]
        )
    parts, usage = [part for chunk in chunks for part in chunk.parts], chunks[-1].usage_metadata
    return Said(
        "".join(part.text or "" for part in parts if not part.thought),
        "".join(part.text for part in parts if part.thought),
        tuple((call.id, call.name, call.args) for chunk in chunks for call in chunk.function_calls or ()),
        usage.prompt_token_count,
        usage.total_token_count - usage.prompt_token_count,
        usage.cached_content_token_count,
    )


def ollama_chat(root, streams):
    with ollama.Client(root) as client:
        reply = client.chat("scripted", HELLO, tools=[{"type": "function", "function": TOOL}], stream=streams)
        lines = list(reply) if streams else [reply]
    functions = [call.function for line in lines for call in line.message.tool_calls or ()]
    return Said(
        "".join(line.message.content for line in lines),
        "".join(line.message.thinking or "" for line in lines),
        tuple(("", function.name, function.arguments) for function in functions),
        lines[-1].prompt_eval_count,
        lines[-1].eval_count,
    )


CLIENTS = {
    "chat": openai_chat,
    "responses": openai_responses,
    "messages": anthropic_messages,
    "gemini": google_genai,
    "ollama": ollama_chat,
}

if __name__ == "__main__":
    root, cases = sys.argv[1:]
    print(json.dumps([asdict(CLIENTS[api](root, streams)) for api, streams in json.loads(cases)]))
