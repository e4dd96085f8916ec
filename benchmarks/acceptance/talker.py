"""An agent that holds a fixed conversation. Its prompt names the API, the form and the conversation.

It runs nothing and shows no reply, so a row's summary can only come from the gateway.
"""

import json
import os
import urllib.request

PATHS = {"chat": "v1/chat/completions", "messages": "v1/messages", "ollama": "api/chat"}
FORMS = ("streamed", "whole")


def prose(step):
    return "".join(f"Then the keeper of lighthouse {step} lit lamp {n} and went home. " for n in range(25))


def listing(step):
    """This has far more tokens than words, which makes a cut harder to see."""
    return "".join(f'{{"id": "{step}f{n * 7919:x}", "ok": [true]}},\n' for n in range(25))


def grown(page, steps):
    messages = [{"role": "user", "content": page(0)}]
    for step in range(1, steps):
        messages += [{"role": "assistant", "content": "Go on."}, {"role": "user", "content": page(step)}]
    return messages


def at_once(page, steps):
    return [{"role": "user", "content": "".join(map(page, range(steps)))}]


# Each is the requests of one trial. A page of prose has about 400 tokens.
CONVERSATIONS = {
    "greets": [[{"role": "user", "content": "Say hello."}]] * 2,
    "too-long": [at_once(prose, 6)],
    "outgrows": [grown(prose, steps) for steps in range(1, 7)],
}


def ask(url, model, api, form, messages, most=4):
    body = {"model": model, "messages": messages, "stream": form == "streamed"}
    if api == "ollama":
        body["options"] = {"num_predict": most, "temperature": 0}
    else:
        body |= {"max_tokens": most, "temperature": 0}
    if (api, form) == ("chat", "streamed"):
        body["stream_options"] = {"include_usage": True}
    request = urllib.request.Request(
        url.removesuffix("v1") + PATHS[api], json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request) as reply:
        return reply.read()


if __name__ == "__main__":
    while True:
        api, form, name = input("task> ").split()
        print("working")
        for messages in CONVERSATIONS[name]:
            ask(os.environ["BASE_URL"], os.environ["MODEL"], api, form, messages)
