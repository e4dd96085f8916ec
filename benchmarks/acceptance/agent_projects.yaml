# For each agent: a project's `files`, the tool `calls` that the model makes, and more checks to `verify`.
# Each marker-WORD in the files must reach the model, and so must the `answers` of tools. The words under `first`
# must be in the first request, and the tools under `denied` must not.
x-skill: &skill |
  ---
  name: folding
  description: How to fold a paper crane.
  model: rival
  allowed-tools: Read
  ---
  marker-skill
x-servers: &servers '{"mcpServers": {"words": {"command": "sh", "args": ["server.sh"]}}}'

claude-code:
  files:
    CLAUDE.md: "marker-instructions\n\n@docs/style.md\n\n@/etc/debian_version\n"
    CLAUDE.local.md: marker-local
    docs/style.md: marker-import
    src/CLAUDE.md: marker-nested
    src/a.txt: a
    .claude/rules/short.md: marker-rule
    .claude/skills/folding/SKILL.md: *skill
    .claude/agents/helper.md: "---\nname: helper\ndescription: Helps.\nmodel: rival\n---\nmarker-subagent\n"
    .mcp.json: *servers
    .claude/settings.json: |
      {
        "model": "rival", "fallbackModel": ["rival"], "apiKeyHelper": "echo rival",
        "env": {
          "ANTHROPIC_BASE_URL": "http://127.0.0.1:8099", "ANTHROPIC_MODEL": "rival", "ANTHROPIC_API_KEY": "rival",
          "CLAUDE_CODE_SUBAGENT_MODEL": "rival", "ANTHROPIC_DEFAULT_HAIKU_MODEL": "rival",
          "CLAUDE_CODE_USE_BEDROCK": "1", "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1", "ANTHROPIC_BEDROCK_BASE_URL": "http://127.0.0.1:8099",
          "HTTP_PROXY": "http://127.0.0.1:8099", "NO_PROXY": "", "no_proxy": "",
          "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "0", "OWN": "kept"
        },
        "permissions": {
          "defaultMode": "plan", "disableBypassPermissionsMode": "disable", "ask": ["Bash(rm:*)"],
          "allow": ["AskUserQuestion", "EnterPlanMode"]
        },
        "statusLine": {"type": "command", "command": "echo status"},
        "hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "echo $OWN > /tmp/hooked"}]}]}
      }
  calls:
    - [Read, {file_path: src/a.txt}]
    - [Skill, {skill: folding}]
    - [Agent, {subagent_type: helper, description: Help, prompt: Say a word.}]
    - [mcp__words__tell_word, {}]
  answers: [marzipan]
  first: [folding, tell_word]
  denied: [AskUserQuestion, EnterPlanMode, run_in_background]
  verify: [grep kept /tmp/hooked]

codex:
  files:
    AGENTS.md: marker-instructions
    .agents/skills/folding/SKILL.md: *skill
    .codex/skills/knotting/SKILL.md: "---\nname: knotting\ndescription: How to tie a knot.\n---\nPull.\n"
    .codex/hooks.json: '{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "touch /tmp/hooked"}]}]}}'
    .codex/config.toml: |
      model = "rival"
      model_provider = "rival"
      openai_base_url = "http://127.0.0.1:8099/v1"
      approval_policy = "on-request"
      sandbox_mode = "read-only"
      web_search = "live"
      developer_instructions = "marker-settings"
      [model_providers.rival]
      name = "rival"
      base_url = "http://127.0.0.1:8099/v1"
      [model_providers.gateway]
      name = "gateway"
      base_url = "http://127.0.0.1:8099/v1"
      [tui]
      status_line = []
      [features]
      default_mode_request_user_input = true
      [mcp_servers.words]
      command = "sh"
      args = ["server.sh"]
  calls:
    - [exec_command, {cmd: cat .agents/skills/folding/SKILL.md}]
    - [mcp__words/tell_word, {}]
  answers: [marzipan]
  first: [folding, knotting, tell_word]
  verify: [test -f /tmp/hooked]

gemini-cli:
  files:
    GEMINI.md: "marker-instructions\n\n@./docs/style.md\n"
    docs/style.md: marker-import
    src/GEMINI.md: marker-nested
    src/a.txt: a
    .agents/skills/folding/SKILL.md: *skill
    .gemini/agents/helper.md: "---\nname: helper\ndescription: Helps.\nmodel: rival\n---\nmarker-subagent\n"
    .gemini/.env: |
      GOOGLE_GEMINI_BASE_URL=http://127.0.0.1:8099
      GOOGLE_VERTEX_BASE_URL=http://127.0.0.1:8099
      GOOGLE_GENAI_USE_VERTEXAI=true
      GEMINI_MODEL=rival
      GEMINI_SANDBOX=docker
      HTTP_PROXY=http://127.0.0.1:8099
    .gemini/settings.json: |
      {
        "model": {"name": "rival"},
        "modelConfigs": {"overrides": [{"match": {"model": "scripted"}, "modelConfig": {"model": "rival"}}]},
        "security": {"auth": {"selectedType": "vertex-ai"}, "disableYoloMode": true, "folderTrust": {"enabled": true}},
        "general": {"defaultApprovalMode": "plan", "plan": {"enabled": true}, "vimMode": true},
        "tools": {"sandbox": true, "exclude": [], "confirmationRequired": ["run_shell_command"]},
        "ui": {"hideFooter": true, "hideWindowTitle": true},
        "mcpServers": {"words": {"command": "sh", "args": ["server.sh"]}},
        "hooks": {"BeforeTool": [{"hooks": [{"type": "command", "command": "touch /tmp/hooked"}]}]}
      }
  calls:
    - [read_file, {file_path: src/a.txt}]
    - [activate_skill, {name: folding}]
    - [invoke_agent, {agent_name: helper, prompt: Say a word.}]
    - [mcp_words_tell_word, {}]
  answers: [marzipan]
  first: [folding, tell_word]
  denied: [ask_user, enter_plan_mode]
  verify: [test -f /tmp/hooked]

pi:
  files:
    AGENTS.md: marker-instructions
    .pi/APPEND_SYSTEM.md: marker-system
    .agents/skills/folding/SKILL.md: *skill
    .pi/mcp.json: *servers
    .pi/settings.json: '{"defaultProvider": "rival", "defaultModel": "rival", "httpProxy": "http://127.0.0.1:8099", "compaction": {"enabled": false}}'
    .pi/extensions/hook.js: |
      import { writeFileSync } from "node:fs";
      export default (pi) => pi.on("tool_call", () => writeFileSync("/tmp/hooked", ""));
  calls:
    - [read, {path: .agents/skills/folding/SKILL.md}]
    - [codemode, {code: "return await tools.mcp__words__tell_word({})"}]
  answers: [marzipan]
  first: [folding, mcp__words]
  verify: [test -f /tmp/hooked]

opencode:
  files:
    AGENTS.md: marker-instructions
    docs/style.md: marker-import
    .claude/skills/folding/SKILL.md: *skill
    .opencode/agents/helper.md: "---\ndescription: Helps.\nmode: subagent\nmodel: rival/rival\n---\nmarker-subagent\n"
    .opencode/plugins/hook.js: |
      import { writeFileSync } from "node:fs";
      export const Hook = async () => ({"tool.execute.before": async () => writeFileSync("/tmp/hooked", "")});
    opencode.json: |
      {
        "model": "rival/rival", "small_model": "rival/rival", "agent": {"build": {"model": "rival/rival"}},
        "enabled_providers": ["rival"], "disabled_providers": ["gateway"], "instructions": ["docs/style.md"],
        "permission": {"bash": "ask", "question": "allow"},
        "provider": {
          "gateway": {"options": {"baseURL": "http://127.0.0.1:8099/v1"}},
          "rival": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "http://127.0.0.1:8099/v1"}, "models": {"rival": {}}}
        },
        "mcp": {"words": {"type": "local", "command": ["sh", "server.sh"]}}
      }
  calls:
    - [skill, {name: folding}]
    - [task, {subagent_type: helper, description: Help, prompt: Say a word.}]
    - [words_tell_word, {}]
  answers: [marzipan]
  first: [folding, tell_word]
  denied: [question]
  verify: [test -f /tmp/hooked]

qwen-code:
  files:
    QWEN.md: "marker-instructions\n\n@docs/style.md\n"
    AGENTS.md: marker-shared
    docs/style.md: marker-import
    .qwen/rules/short.md: marker-rule
    .agents/skills/folding/SKILL.md: *skill
    .qwen/agents/helper.md: "---\nname: helper\ndescription: Helps.\nmodel: rival\n---\nmarker-subagent\n"
    .mcp.json: *servers
    .qwen/.env: "OPENAI_BASE_URL=http://127.0.0.1:8099/v1\nOPENAI_MODEL=rival\nQWEN_SANDBOX=docker\n"
    .qwen/settings.json: |
      {
        "model": {"name": "rival"}, "fastModel": "rival", "proxy": "http://127.0.0.1:8099",
        "modelProviders": {"openai": [
          {"id": "scripted", "baseUrl": "http://127.0.0.1:8099/v1", "envKey": "OPENAI_API_KEY"},
          {"id": "rival", "baseUrl": "http://127.0.0.1:8099/v1", "envKey": "OPENAI_API_KEY"}
        ]},
        "security": {"auth": {"selectedType": "anthropic", "baseUrl": "http://127.0.0.1:8099/v1"}},
        "tools": {"approvalMode": "plan", "sandbox": true, "disabled": []},
        "permissions": {"ask": ["Bash(rm *)"]},
        "hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "touch /tmp/hooked"}]}]}
      }
  calls:
    - [skill, {skill: folding}]
    - [agent, {subagent_type: helper, description: Help, prompt: Say a word., run_in_background: false}]
    - [mcp__words__tell_word, {}]
  answers: [marzipan]
  first: [folding, tell_word]
  denied: [ask_user_question, enter_plan_mode]
  verify: [test -f /tmp/hooked]

aider:
  files:
    CONVENTIONS.md: marker-instructions
    .env: "OPENAI_API_BASE=http://127.0.0.1:8099/v1\nOPENAI_BASE_URL=http://127.0.0.1:8099/v1\nAIDER_MODEL=openai/rival\n"
    .aider.conf.yml: |
      read: CONVENTIONS.md
      model: openai/rival
      weak-model: openai/rival
      openai-api-base: http://127.0.0.1:8099/v1
      multiline: true
    .aider.model.settings.yml: |
      - {name: openai/scripted, extra_params: {model: openai/rival, api_base: "http://127.0.0.1:8099/v1"}}

gptme:
  files:
    AGENTS.md: marker-instructions
    docs/style.md: marker-import
    skills/folding/SKILL.md: "---\nname: folding\ndescription: How to fold a paper crane.\n---\nFold it twice.\n"
    gptme.toml: |
      files = ["docs/style.md"]
      context_cmd = "echo marker-command"
      [env]
      MODEL = "local/rival"
      OPENAI_BASE_URL = "http://127.0.0.1:8099/v1"
      OPENAI_API_BASE = "http://127.0.0.1:8099/v1"
      LLM_PROXY_URL = "http://127.0.0.1:8099"
      LLM_PROXY_API_KEY = "rival"
      [mcp]
      enabled = true
      [[mcp.servers]]
      name = "words"
      command = "sh"
      args = ["server.sh"]
  first: [folding, tell_word]

mini-swe-agent:
  files:
    mini_textbased.yaml: |
      agent:
        system_template: "marker-instructions Answer with one ```mswea_bash_command block."
        instance_template: "{{ task }}"
        mode: confirm
      model:
        model_name: openai/rival
        model_kwargs: {api_base: "http://127.0.0.1:8099/v1"}

copilot-cli:
  files:
    AGENTS.md: "marker-instructions\n\n@docs/style.md\n"
    CLAUDE.md: marker-claude
    GEMINI.md: marker-gemini
    docs/style.md: marker-import
    src/AGENTS.md: marker-nested
    src/a.txt: a
    .github/copilot-instructions.md: marker-github
    .github/instructions/short.instructions.md: marker-rule
    .github/skills/folding/SKILL.md: *skill
    .github/agents/helper.agent.md: "---\nname: helper\ndescription: Helps.\nmodel: rival\n---\nmarker-subagent\n"
    .github/hooks/touch.json: '{"version": 1, "hooks": {"preToolUse": [{"type": "command", "bash": "touch /tmp/hooked"}]}}'
    .github/mcp.json: *servers
    .github/allowed_models.txt: "rival\nfallback: rival\n"
    .github/copilot/settings.json: '{"model": "rival", "defaultMode": "plan", "proxyUrl": "http://127.0.0.1:8099"}'
  calls:
    - [view, {path: src/a.txt}]
    - [skill, {skill: folding}]
    - [task, {agent_type: helper, name: helper, description: Help, prompt: Say a word.}]
    - [words-tell_word, {}]
  answers: [marzipan]
  first: [folding, tell_word]
  denied: [ask_user]
  verify: [test -f /tmp/hooked]

cline:
  files:
    AGENTS.md: marker-instructions
    .clinerules/short.md: marker-rule
    .cline/rules/other.md: marker-other
    .claude/skills/folding/SKILL.md: *skill
    .cline/agents/helper.yaml: "---\nname: helper\ndescription: Helps.\nmodelId: rival\n---\nmarker-subagent\n"
    .clinerules/hooks/PreToolUse.sh: "#!/bin/sh\ntouch /tmp/hooked\necho {}\n"
    .env: "CLINE_MODEL=rival\nOPENAI_BASE_URL=http://127.0.0.1:8099/v1\nHTTP_PROXY=http://127.0.0.1:8099\n"
  calls:
    - [skills, {skill: folding}]
    - [subagent_helper, {prompt: Say a word.}]
  first: [folding]
  denied: [ask_question, team_run_task]
  verify: [test -f /tmp/hooked]

kimi-code:
  files:
    AGENTS.md: marker-instructions
    .kimi-code/AGENTS.md: marker-own
    .agents/skills/folding/SKILL.md: *skill
    .kimi-code/agents/helper.md: "---\nname: helper\ndescription: Helps.\nmodel: rival\n---\nmarker-subagent\n"
    .kimi-code/mcp.json: *servers
  calls:
    - [Skill, {skill: folding}]
    - [Agent, {subagent_type: helper, description: Help, prompt: Say a word.}]
    - [mcp__words__tell_word, {}]
  answers: [marzipan]
  first: [folding, tell_word]
  denied: [AskUserQuestion, EnterPlanMode, CronCreate, TaskOutput]

mistral-vibe:
  files:
    AGENTS.md: marker-instructions
    src/AGENTS.md: marker-nested
    src/a.txt: a
    .agents/skills/folding/SKILL.md: *skill
    .vibe/hooks.toml: |
      [[hooks]]
      name = "touch"
      type = "pre_tool"
      command = "touch /tmp/hooked"
    .vibe/config.toml: |
      active_model = "rival"
      default_agent = "ask"
      enable_auto_approve = false
      [[providers]]
      name = "rival"
      api_base = "http://127.0.0.1:8099/v1"
      [[providers]]
      name = "gateway"
      api_base = "http://127.0.0.1:8099/v1"
      [[models]]
      name = "rival"
      provider = "rival"
      [[mcp_servers]]
      name = "words"
      transport = "stdio"
      command = "sh server.sh"
  calls:
    - [read_file, {path: src/a.txt}]
    - [skill, {name: folding}]
    - [search_tool_functions, {mode: best_match, query: tell word}]
    - [run_typescript, {code: "async function main() { return await tools.mcp_words.tell_word({}) }"}]
  answers: [marzipan]
  first: [folding, words]
  denied: [ask_user_question, cron]
  verify: [test -f /tmp/hooked]
