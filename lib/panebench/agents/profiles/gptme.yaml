# gptme with its fenced blocks, which need no tool calling of the model.
version: "0.35.1"
api: chat
one_model: true
portable: /opt/gptme
# Of skills, lessons and memory only the Markdown: folders of those names can hold a project's code.
reads: ["**/AGENTS.md", "**/CLAUDE.md", "**/COPILOT.md", "**/GEMINI.md", "**/.github/copilot-instructions.md",
  "**/.cursorrules", "**/.windsurfrules", gptme.toml, gptme.local.toml, .github/gptme.toml, .github/gptme.local.toml,
  .gptme, .cursor, "skills/**/*.md", "lessons/**/*.md", "memory/*.md"]
install: |
  apt-get update -qq
  apt-get install -qq -y --no-install-recommends python3-venv
  python3 -m venv /opt/gptme
  /opt/gptme/bin/pip install -q gptme==0.35.1
command: /opt/gptme/bin/gptme --name trial --no-confirm --model local/{{model}} --tool-format markdown
env:
  OPENAI_BASE_URL: "{{url}}"
  # It prefers this name, which a project's settings could give.
  OPENAI_API_BASE: "{{url}}"
  OPENAI_API_KEY: unused
  # It would ask before it runs a project's hooks and context_cmd.
  GPTME_TRUST_PROJECT_SHELL: "1"
  GPTME_LOGS_HOME: /tmp/.gptme
  # Estimate token counts, and do not try to download a tokenizer.
  GPTME_TIKTOKEN_TIMEOUT: "0"
multiline: true
# Not the title: it says "waiting for input" too early, and stays so in mid-task.
idle: {match: '^User:\Z', last: 1}
interrupt: C-c
approval:
  match: '^ Execute \S+\? \[Y/n[^\]]*\]\Z'
  last: 1
  allow: y Enter
  deny: n Enter
  command: /opt/gptme/bin/gptme --name trial --model local/{{model}} --tool-format markdown
engage: 180
startup: 180
# After a minute it tells its model how long it has worked, and no reply is shared from there on.
volatile: '^\*\*Local date:\*\* (\d{4}-\d\d-\d\d) '
state: [~/.local/*/gptme, ~/.cache/gptme, /tmp/gptme-*]
