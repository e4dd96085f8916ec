# The built-in agent with both of its switches on: the other side of a worked A/B example.
command: "{{python}} -P -m panebench agent --model {{model}} --container {{container}} --url {{url}} --workdir {{workdir}} --nudge --rescue"
runs_in: host
harness: ["../builtin/*.py"]
send: "/ai {{model}} !{{prompt}}"
multiline: true
clear: C-u
input: {match: '^│> ?(.*?) *│$', last: 2}
idle: {match: '\A┌ message', last: 3}
busy: {match: '\A┌ .* is thinking…', last: 3}
online: '\A model {{model}} ·'
done: '^ +done #\d+ │'
summary: '^ +done #\d+ │ (.*)$'
errors:
  - match: '^ +error #\d+ │'
reset: /clear
interrupt: C-c
