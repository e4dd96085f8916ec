# The agent that comes with panebench. It runs on the host, and its tools act in the container.
# To give it a server other than {{url}}, start it as `panebench agent`, which has the same flags.
api: chat
command: "{{python}} -P -m panebench.builtin --model {{model}} --container {{container}} --url {{url}} --workdir {{workdir}}"
runs_in: host
harness:
  - ../../builtin/*.py
  # All else of panebench that it loads, mostly to run a command in the container.
  - ../../errors.py
  - ../../model_replies.py
  - ../../script.py
  - ../../text.py
  - ../../host/clock.py
  - ../../host/homebrew.py
  - ../../host/keys.py
  - ../../host/ownership.py
  - ../../host/processes.py
  - ../../host/proxies.py
  - ../../host/stopping.py
  - ../../host/system.py
  - ../../sandbox/backend.py
  - ../../sandbox/choice.py
  - ../../sandbox/cli.py
  - ../../sandbox/container.py
  - ../../sandbox/monitor.py
  - ../../sandbox/pipes.py
  - ../../sandbox/processes.py
  - ../../sandbox/snippets.py
  - ../../sandbox/time_limit.py
  - ../../sandbox/transfer.py
  - ../../sandbox/scripts/keep_alive.sh
  - ../../sandbox/scripts/kill_batch.sh
  - ../../sandbox/scripts/list_processes.sh
  - ../../sandbox/scripts/measure_load.sh
  - ../../sandbox/scripts/owner.sh
  - ../../sandbox/scripts/start_shell.sh
  - ../../sandbox/scripts/wrapper.sh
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
