"""Stored model calls made by hand, in each API, and the exposure that they show for some files."""

import json
from io import BytesIO

from panebench.agents.inventory import take_inventory
from panebench.gateway.apis import find_api
from panebench.results.record import Row
from panebench.results.transcript import Call, ExchangeWriter, Reply, StoredCall
from panebench.trials.exposure import with_exposure

PROMPT = "Mend the size of files."
PATHS = ("chat/completions", "responses", "messages", "models/m:generateContent", "api/chat")


def skill(name, body, description="Use when numbers are <rounded> wrongly."):
    return f"---\nname: {name}\ndescription: {description}\n---\n\n{body}\n"


def inventory(files, config=None):
    return take_inventory({path: text.encode() for path, text in files.items()}, config, ())


def request(path, system, prompt, steps, tools):
    """Each step is a tool's name, its arguments and its output. A name may be NAMESPACE/NAME."""
    declared, items = [{"name": name} for name in tools], []
    for id, (name, arguments, output) in ((str(number), step) for number, step in enumerate(steps)):
        if path == "responses":
            namespace, _, name = name.rpartition("/")
            items += [
                {"type": "function_call", "call_id": id, "namespace": namespace, "name": name},
                {"type": "function_call_output", "call_id": id, "output": output},
            ]
        elif path == "messages":
            use = {"type": "tool_use", "id": id, "name": name, "input": arguments}
            result = {"type": "tool_result", "tool_use_id": id, "content": output}
            items += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
        elif path.startswith("models/"):
            items += [
                {"role": "model", "parts": [{"functionCall": {"name": name, "args": arguments}}]},
                {"parts": [{"functionResponse": {"name": name, "response": {"output": output}}}]},
            ]
        else:
            call = {"id": id, "function": {"name": name, "arguments": json.dumps(arguments)}}
            items += [
                {"role": "assistant", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": id, "content": output},
            ]
    user = {"role": "user", "content": prompt}
    if path == "responses":
        return {"instructions": system, "input": [user, *items], "tools": declared}
    if path == "messages":
        return {"system": system, "messages": [user, *items], "tools": declared}
    if path.startswith("models/"):
        return {
            "systemInstruction": {"parts": [{"text": system}]},
            "contents": [{"parts": [{"text": prompt}]}, *items],
            "tools": [{"functionDeclarations": declared}],
        }
    messages = [{"role": "system", "content": system}, user, *items]
    return {"messages": messages, "tools": [{"function": tool} for tool in declared]}


def exposed(files, system="", *steps, tools=(), prompt=PROMPT, path=PATHS[0], config=None):
    """Return a row with the exposure of these files in a conversation of these steps."""
    writer = ExchangeWriter(stored := BytesIO(), str)
    for number in range(len(steps) + 1):
        data = request(path, system, prompt, steps[:number], tools)
        calls = [
            Call(name=name.replace("/", "__"), arguments=json.dumps(arguments))
            for name, arguments, _ in steps[number : number + 1]
        ]
        facts = {"method": "POST", "path": path, "start": 0, "secs": 0, "outcome": "answered"}
        results = find_api(path).summarize(path, data).results
        writer.write(StoredCall(number=number, **facts, results=results, reply=Reply(calls=calls)), data, [])
    return with_exposure(Row(id="one", result="PASS"), inventory(files, config), stored.getvalue(), [prompt])


def shell(command, output):
    return "shell", {"command": command}, output
