"""An agent that speaks the model API which its prompt starts with: one tool call, then a closing message."""

import json
import socket
import subprocess
import sys

MODEL, SYSTEM, SCHEMA = sys.argv[1], "Be brief.", {"type": "object"}


def post(path, request):
    body = json.dumps(request).encode()
    with socket.create_connection(sys.argv[2].split("/")[2].split(":")) as gateway:
        gateway.sendall(
            b"POST %s HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (path.encode(), len(body), body)
        )
        return json.loads(gateway.makefile("rb").read().partition(b"\r\n\r\n")[2])


def run(arguments):
    return subprocess.getoutput(
        (json.loads(arguments) if isinstance(arguments, str) else arguments)["command"]
    )


def chat(prompt, path="/v1/chat/completions"):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": prompt}]
    tools = [{"type": "function", "function": {"name": "shell", "parameters": SCHEMA}}]
    request = {"model": MODEL, "messages": messages, "tools": tools, "stream": False}
    answer = post(path, request)
    messages.append(reply := answer.get("message") or answer["choices"][0]["message"])
    for call in reply["tool_calls"]:
        result = {"role": "tool", "content": run(call["function"]["arguments"])}
        messages.append(result | ({"tool_call_id": call["id"]} if "choices" in answer else {}))
    post(path, request)


def ollama(prompt):
    chat(prompt, "/api/chat")


def responses(prompt):
    items = [{"role": "user", "content": prompt}]
    tools = [{"type": "function", "name": "shell", "parameters": SCHEMA}]
    request = {"model": MODEL, "instructions": SYSTEM, "input": items, "tools": tools}
    items += (output := post("/v1/responses", request)["output"])
    for call in (item for item in output if item["type"] == "function_call"):
        result = run(call["arguments"])
        items.append({"type": "function_call_output", "call_id": call["call_id"], "output": result})
    post("/v1/responses", request)


def messages(prompt):
    said = [{"role": "user", "content": prompt}]
    tools = [{"name": "shell", "input_schema": SCHEMA}]
    request = {"model": MODEL, "system": SYSTEM, "messages": said, "tools": tools, "max_tokens": 999}
    blocks = post("/v1/messages", request)["content"]
    calls = [block for block in blocks if block["type"] == "tool_use"]
    results = [
        {"type": "tool_result", "tool_use_id": one["id"], "content": run(one["input"])} for one in calls
    ]
    said += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
    post("/v1/messages", request)


def gemini(prompt):
    contents, path = (
        [{"role": "user", "parts": [{"text": prompt}]}],
        f"/v1beta/models/{MODEL}:generateContent",
    )
    tools = [{"functionDeclarations": [{"name": "shell", "parameters": SCHEMA}]}]
    request = {"systemInstruction": {"parts": [{"text": SYSTEM}]}, "contents": contents, "tools": tools}
    reply = post(path, request)["candidates"][0]["content"]
    outputs = [run(part["functionCall"]["args"]) for part in reply["parts"] if "functionCall" in part]
    results = [{"functionResponse": {"name": "shell", "response": {"output": one}}} for one in outputs]
    contents += [reply, {"role": "user", "parts": results}]
    post(path, request)


APIS = {speak.__name__: speak for speak in (chat, responses, messages, gemini, ollama)}

while True:
    task = input("task> ")
    APIS[task.split()[0]](task)
    print("closing: over")
