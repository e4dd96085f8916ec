# The agent that comes with panebench. It runs on the host, and its tools act in the container.
api: chat
command: "{{python}} -P -m panebench.builtin --model {{model}} --container {{container}} --url {{url}} --workdir {{workdir}}"
runs_in: host
harness:
  - ../../builtin/*.py
  # What else of panebench it loads.
  - ../../errors.py
  - ../../host/[!_]*.py
  - ../../model_replies.py
  - ../../sandbox/[!_]*.py
  - ../../sandbox/scripts
  - ../../script.py
  - ../../text.py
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
approval:
  match: '\A┌ question #\d+ · allow this \w+\?'
  last: 3
  allow: y
  deny: n
  command: "{{python}} -P -m panebench.builtin --model {{model}} --container {{container}} --url {{url}} --workdir {{workdir}} --ask"
