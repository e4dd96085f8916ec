# The built-in agent with both of its switches on: the other side of a worked A/B example.
extends: builtin
command: "{{python}} -P -m panebench.builtin --model {{model}} --container {{container}} --url {{url}} --workdir {{workdir}} --nudge --rescue"
approval:
  match: '\A┌ question #\d+ · allow this \w+\?'
  last: 3
  allow: y
  deny: n
  command: "{{python}} -P -m panebench.builtin --model {{model}} --container {{container}} --url {{url}} --workdir {{workdir}} --nudge --rescue --ask"
