"""A small agent. With RESCUE set, it also runs a command that the model wrote as text, after "$ "."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

TOOLS = [{"type": "function", "function": {"name": "run_shell", "parameters": {"type": "object"}}}]
SYSTEM = Path(__file__).with_name("system.txt").read_text().replace("{id}", os.urandom(8).hex())


def ask(model, messages, address):
    """Over a bare socket, since http.client takes longer to load than all else."""
    body = json.dumps({"model": model, "messages": messages, "tools": TOOLS}).encode()
    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as gateway:
        gateway.connect(address)
        gateway.sendall(
            b"POST /v1/chat/completions HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
        )
        answer = json.loads(gateway.makefile("rb").read().partition(b"\r\n\r\n")[2])
    return answer["choices"][0]["message"] if "choices" in answer else {"content": "I was refused."}


def command_in(reply, env):
    if calls := reply.get("tool_calls"):
        return json.loads(calls[0]["function"]["arguments"])["command"]
    return reply["content"][2:] if env.get("RESCUE") and reply["content"].startswith("$ ") else None


def work(task, model, env, address, getoutput):
    """Do a task, and return the closing message. Tests in the process call this with parts of their own."""
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": task}]
    while command := command_in(reply := ask(model, messages, address), env):
        messages += [reply, {"role": "tool", "content": getoutput(command)}]
    return reply["content"]


while __name__ == "__main__":
    host, port = sys.argv[2].split("/")[2].split(":")
    closing = work(input("task> "), sys.argv[1], os.environ, (host, int(port)), subprocess.getoutput)
    print(f"closing: {closing}")
