import pytest

from panebench.gateway.agent_request import without_web_tools

SHELL = {"type": "function", "name": "web_search"}
SEARCH = {"type": "web_search_20250305", "name": "web_search"}


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"tools": [SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}}, {}),
        ({"tools": [SEARCH], "tool_choice": {"type": "auto"}}, {}),
        (
            {"tools": [{"name": "Bash"}, SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}},
            {"tools": [{"name": "Bash"}]},
        ),
        ({"tools": [{"type": "web_fetch_20250910"}, {"type": "mcp_toolset"}], "mcp_servers": [{}]}, {}),
        (
            {"tools": [{"type": "web_search"}, SHELL, {"type": "mcp"}], "tool_choice": "auto"},
            {"tools": [SHELL], "tool_choice": "auto"},
        ),
        (
            {"tools": [{"type": "web_search_preview"}, SHELL], "tool_choice": {"type": "web_search_preview"}},
            {"tools": [SHELL]},
        ),
        ({"web_search_options": {}}, {}),
        ({"tools": [{"googleSearch": {}}, {"url_context": {}}]}, {}),
        (
            {"tools": [{"urlContext": {}, "functionDeclarations": [SHELL]}]},
            {"tools": [{"functionDeclarations": [SHELL]}]},
        ),
    ],
)
def test_the_providers_web_tools_are_removed_in_each_api(given, sent):
    assert without_web_tools({"model": "m"} | given) == {"model": "m"} | sent


@pytest.mark.parametrize("tools", [[SHELL], [{"name": "WebSearch"}], [], None, "x", [None, 3, {}]])
def test_the_agents_own_tools_stay_whatever_they_are_called(tools):
    request = {"tools": tools, "tool_choice": {"name": "web_search"}}
    assert without_web_tools(request) == request
