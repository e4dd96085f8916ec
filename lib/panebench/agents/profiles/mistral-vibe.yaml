# Mistral Vibe, with every action approved.
# It gives up on an MCP server after 10 s, or that server's startup_timeout_sec. Its exposure is then unseen.
version: "3.0.2"
api: chat
one_model: true
portable: /opt/mistral-vibe
reads: ["**/AGENTS.md", .vibe, .agents/skills]
install: |
  apt-get update -qq
  apt-get install -qq -y --no-install-recommends python3-venv ripgrep
  # It needs Python 3.12, which Debian 12 lacks, so that comes from conda-forge.
  python3 -m venv /tmp/rattler
  /tmp/rattler/bin/pip install -q py-rattler==0.30.0
  RATTLER_CACHE_DIR=/tmp/rattler/cache /tmp/rattler/bin/python -c '
  import asyncio, os, rattler
  records = asyncio.run(rattler.solve(["conda-forge"], ["python 3.12.*", "pip"], virtual_packages=rattler.VirtualPackage.detect()))
  asyncio.run(rattler.install(records, "/opt/mistral-vibe", show_progress=False))
  os._exit(0)  # its threads can crash the interpreter as it shuts down'
  rm -r /tmp/rattler
  /opt/mistral-vibe/bin/pip install -q --root-user-action=ignore mistral-vibe==3.0.2
  mkdir /opt/mistral-vibe/tools && ln -s /usr/bin/rg /opt/mistral-vibe/tools
command: env PATH="$PATH:/opt/mistral-vibe/tools" /opt/mistral-vibe/bin/vibe --trust --agent auto-approve
env:
  VIBE_HOME: /tmp/.vibe
  # These outrank a project's settings.
  VIBE_ACTIVE_MODEL: gateway
  VIBE_PROVIDERS: '[{"name": "gateway", "api_base": "{{url}}"}]'
  VIBE_ENABLE_AUTO_APPROVE: "true"
  VIBE_ENABLE_TELEMETRY: "false"
  VIBE_ENABLE_UPDATE_CHECKS: "false"
  VIBE_ENABLE_AUTO_UPDATE: "false"
  VIBE_ENABLE_CONNECTORS: "false"
  # Off: the tool that waits for a person, and what puts work off until after the turn.
  VIBE_DISABLED_TOOLS: '["ask_user_question", "cron"]'
  VIBE_ENABLE_BACKGROUND_PROCESSES: "false"
  VIBE_SESSION_LOGGING__GENERATE_TITLES: "false"
  # It would drop an answer that comes just after its question.
  VIBE_INPUT_GRACE_PERIOD_MS: "0"
files:
  /tmp/.vibe/config.toml: |
    disable_welcome_banner_animation = true
    [[models]]
    alias = "gateway"
    provider = "gateway"
    name = "{{model}}"
    max_context_length = {{context}}
skills_dir: /tmp/.vibe/skills
mcp_file: /tmp/.vibe/config.toml
multiline: true
input: '^─.*─\n> ?((?:(?!\n──)[\s\S])*?)\s*\n─+\n(?:(?!──).*\n)*?.* tokens \(\d+%\)\s*\Z'
resubmit: false
# It counts tokens only once its session is up.
idle: {match: ' tokens \(\d+%\)\Z', last: 1}
# A subagent works on, under the box, after the main conversation has come to rest.
busy: 'Esc/Ctrl\+C to interrupt\)|^.* \[running\] · .*(?:\n(?!──).*)*\Z'
interrupt: Escape
approval:
  match: '^│ .{0,2}1\. Allow once.*\n(?:│.*\n)+└─+┘\n.* tokens \(\d+%\)\s*\Z'
  allow: Enter
  deny: Escape
  command: env PATH="$PATH:/opt/mistral-vibe/tools" /opt/mistral-vibe/bin/vibe --trust --agent ask
engage: 180
startup: 180
volatile: '^Today''s date is (\d{4}-\d\d-\d\d \(\w+\))\.$'
