"""An agent that asks the model once, with the system prompt beside it, and runs the sh block of the reply."""

import json
import os
import re
import subprocess
import urllib.request
from pathlib import Path

SYSTEM = Path(__file__).with_name("system.md").read_text()

while __name__ == "__main__":
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": input("task> ")}]
    body = json.dumps({"model": os.environ["MODEL"], "messages": messages, "max_tokens": 60}).encode()
    url, headers = f"{os.environ['BASE_URL']}/chat/completions", {"Content-Type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(url, body, headers)) as reply:
        text = json.load(reply)["choices"][0]["message"]["content"]
    if block := re.search(r"```(?:ba)?sh\n(.*?)```", text, re.DOTALL):
        subprocess.run(["sh", "-c", block[1]], stdin=subprocess.DEVNULL, capture_output=True)
    print("closing: done")
