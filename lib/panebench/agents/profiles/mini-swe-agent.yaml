# mini-swe-agent in its text-based mode, which needs no tool calling of the model.
version: "2.4.6"
api: chat
one_model: true
portable: /opt/mini-swe-agent
# A file of this name in the project takes the place of the built-in one.
reads: [mini_textbased.yaml]
install: |
  apt-get update -qq
  apt-get install -qq -y --no-install-recommends python3-venv
  python3 -m venv /opt/mini-swe-agent
  /opt/mini-swe-agent/bin/pip install -q --no-compile mini-swe-agent==2.4.6
  # This compiles the modules that a start needs, and not the other thousands.
  LITELLM_LOCAL_MODEL_COST_MAP=True /opt/mini-swe-agent/bin/python -c '
  import minisweagent.run.mini, minisweagent.agents.interactive, litellm, openai.resources'
command: |
  /opt/mini-swe-agent/bin/mini --yolo --model openai/{{model}} --model-class litellm_textbased --config mini_textbased.yaml --cost-limit 0 \
    --config model.model_kwargs.api_base={{url}}
env:
  OPENAI_API_BASE: "{{url}}"
  OPENAI_API_KEY: unused
  MSWEA_CONFIGURED: "true"
  MSWEA_COST_TRACKING: ignore_errors
  MSWEA_GLOBAL_CONFIG_DIR: /tmp/.mini-swe-agent
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
shell: {fence: mswea_bash_command, finish: echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT}
# No `input`: with it Enter may be pressed again, and one Enter too many quits.
submit: Escape Enter
multiline: true
idle: {match: '^Submit message: Esc, then Enter.*\Z|^Agent wants to finish\..*\n>\Z', last: 2}
busy: {match: 'Waiting for the LM to respond', last: 1}
approval:
  match: '^Execute \d+ action\(s\)\? Enter to confirm.*\n>\Z'
  last: 2
  allow: Enter
  # Any text rejects the command, and goes to the model.
  deny: n o Enter
  # It would ask before the command with which it ends its turn, too.
  command: |
    /opt/mini-swe-agent/bin/mini --model openai/{{model}} --model-class litellm_textbased --config mini_textbased.yaml --cost-limit 0 \
      --config model.model_kwargs.api_base={{url}} --config agent.mode=confirm \
      --config 'agent.whitelist_actions=["echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT$"]'
settle: 0.5
# It loads its model library only after the prompt.
engage: 180
startup: 180
volatile: '^<system_information>\nLinux .*$'
