"""A stdio MCP server in plain `sh`, whose one tool answers with a word, and an agent that has servers."""

import json

from tests import small_agent

SERVER = r"""
reply() { echo "{\"jsonrpc\": \"2.0\", \"id\": $id, $1}"; }
while read -r line; do
    id=$(echo "$line" | sed -nE 's/.*"id": ?([0-9]+|"[^"]*").*/\1/p')
    [ -n "$id" ] || continue
    case $line in
        *'"initialize"'*) reply '"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, '\
'"serverInfo": {"name": "words", "version": "1"}}' ;;
        *tools/list*) reply '"result": {"tools": [{"name": "tell_word", "description": "Tells the word.", '\
'"inputSchema": {"type": "object", "properties": {}}}]}' ;;
        *tools/call*) reply '"result": {"content": [{"type": "text", "text": "marzipan"}]}' ;;
        *) reply '"error": {"code": -32601, "message": "no such method"}' ;;
    esac
done
"""


def write_agent(project, servers, **fields):
    """Write the small agent's profile with these servers in its .mcp.json. Return the flags that name it."""
    if not (project.folder / "small").exists():
        small_agent.install(project.folder)
    files = {".mcp.json": json.dumps({"mcpServers": servers}), "server.sh": SERVER}
    profile = {"extends": "mine.yaml", "reads": [".mcp.json"], "files": files} | fields
    project.write("small/served.yaml", json.dumps(profile))
    return "--agent", "small/served.yaml"
