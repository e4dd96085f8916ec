# aider with search-and-replace edits, the format in which it also proposes shell commands.
version: "0.86.2"
api: chat
one_model: true
portable: /opt/aider
# Its instructions are the files that `read:` names in its settings.
reads: [.aider.conf.yml, .aider.model.settings.yml, .aider.model.metadata.json]
install: |
  apt-get update -qq
  apt-get install -qq -y --no-install-recommends python3-venv
  python3 -m venv /opt/aider
  /opt/aider/bin/pip install -q --no-compile aider-chat==0.86.2
  # This compiles the modules that a start needs, and not the other thousands.
  LITELLM_LOCAL_MODEL_COST_MAP=True /opt/aider/bin/python -c '
  import aider.main, litellm, openai.resources, networkx, numpy'
# --no-stream, since it does not ask the server to count a stream's tokens.
command: &command |
  /opt/aider/bin/aider --model openai/{{model}} --edit-format diff --no-git --no-detect-urls --no-stream \
    --no-analytics --no-check-update --no-show-release-notes --no-show-model-warnings \
    --no-multiline --no-watch-files --no-copy-paste --no-gui --openai-api-base {{url}} \
    --model-metadata-file /tmp/.aider/models.json --model-settings-file /tmp/.aider/settings.yml \
    --input-history-file /tmp/.aider/input --chat-history-file /tmp/.aider/chat.md
env:
  OPENAI_API_BASE: "{{url}}"
  OPENAI_API_KEY: unused
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
files:
  # Without an entry for the model, aider tries to download one.
  /tmp/.aider/models.json: |
    {"openai/{{model}}": {"litellm_provider": "openai", "mode": "chat"}}
  # This goes into every call, over what a project's .env and model settings say.
  /tmp/.aider/settings.yml: |
    - {name: aider/extra_params, extra_params: {api_base: "{{url}}", api_key: unused, custom_llm_provider: openai} }
multiline: true
# Each row of a prompt starts with the marker too, so a blank last row must not count.
idle: {match: '\A(?!diff>).*\ndiff>\Z', last: 2}
dialogs:
  # --yes-always would decline every shell command.
  - {match: '\(Y\)es/\(N\)o[^:]*:\Z', last: 2, keys: y Enter}
interrupt: C-c
# It asks only before a command, or a file that is new to it. In other tasks, `dialogs` answers.
approval:
  match: '^(?:Run shell commands?|Create new file|Allow edits to .*)\? \(Y\)es/\(N\)o[^:]*:\Z'
  last: 2
  allow: y Enter
  deny: n Enter
  command: *command
engage: 180
startup: 180
volatile:
  - '^- Current date: (\d{4}-\d\d-\d\d)$'
  - '^- Platform: Linux-\S+$'
state: [~/.aider, .aider.*.history*, .aider.tags.cache.*]
