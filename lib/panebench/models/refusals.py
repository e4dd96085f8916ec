"""What a model server's refusal means. Pure."""

import re

_NO_TOOLS = re.compile(
    r"(?:not|n't) support\w* (?:tool|function)|tool\w*[^.]{0,40}(?:not supported|unsupported|requires --)"
    r"|unsupported param\w*: tools|no endpoints found that support tool",
    re.IGNORECASE,
)
_MODELS_FAULT = re.compile(
    r"context[ _](?:length|size|window)|too many tokens|prompt is too long|pars\w+ tool call", re.IGNORECASE
)
# Some providers say these with a 400, which would pass for the agent's mistake.
_NOT_THE_AGENTS = re.compile(
    r"api[ _]key[ _](?:is )?(?:not valid|invalid|expired)|(?:invalid|incorrect)[ _]api[ _]key"
    r"|credit balance|insufficient[ _](?:quota|credits|balance)|budget[ _](?:has been )?exceeded",
    re.IGNORECASE,
)
_UNKNOWN_MODEL = re.compile(
    r"(?:invalid|unknown) model|not a valid model|model[ _]not[ _]found|no models? loaded", re.IGNORECASE
)


def refuses_tools(body: str) -> bool:
    return bool(_NO_TOOLS.search(body))


def is_own_mistake(status: int, body: str) -> bool:
    """Whether a server that is well turned the request down. Some say so with a 500."""
    return (
        status in (400, 413, 422)
        or refuses_tools(body)
        or (status == 500 and bool(_MODELS_FAULT.search(body)))
    )


def blames_the_account(body: str) -> bool:
    return bool(_NOT_THE_AGENTS.search(body))


def lacks_the_model(status: int, body: str) -> bool:
    return status == 404 or (status == 400 and bool(_UNKNOWN_MODEL.search(body)))
