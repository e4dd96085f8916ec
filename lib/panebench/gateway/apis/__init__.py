"""The model APIs that the gateway can read, with one module for each."""

from panebench.gateway.apis import chat, compaction, gemini, messages, ollama, responses
from panebench.gateway.apis.api import Api

APIS: tuple[Api, ...] = (chat, responses, messages, gemini, ollama)  # those that hold a conversation


def find_api(path: str) -> Api | None:
    return next((api for api in (*APIS, compaction) if api.PATH.fullmatch(path)), None)
