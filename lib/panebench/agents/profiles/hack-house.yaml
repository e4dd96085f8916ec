# Attaches to a live hack-house client. The footer is the title of the input box, three rows from the bottom.
process: '^\S*python\S* (?:.* )?-m cmd_chat\.agent\b'
send: "/ai {{model}} !{{prompt}}"
multiline: false
input: {match: '^│> ?(.*?) *│$', last: 2}
# Another agent's thinking does not stop ours from taking a task.
idle: {match: '\A┌ (?:message|.* thinking…)', last: 3}
busy: {match: '\A┌(?:.*[ ,])?{{model}}(?:,.*)? (?:is|are) thinking…', last: 3}
online: '\A(?!.*(?:reconnecting|closed))[\s\S]*││ *\S+ {{model}} *│$'
done: '^│ ?\d\d:\d\d(?::\d\d)? (?:\W )?{{model}}: (?:\W+ ?)?@{{user}}(?![\w-])'
summary: '^│ ?\d\d:\d\d(?::\d\d)? (?:\W )?{{model}}: (?:\W+ ?)?@{{user}}(?![\w-])([^│\n]*)'
errors:
  - match: '^│ ?\d\d:\d\d(?::\d\d)? (?:\W )?{{model}}: [^@│\n]*I don.t have(?: sandbox| *│)'
    hint: Type /grant ai in hack-house, then run again.
    fatal: true
  - match: '^│ ?\d\d:\d\d(?::\d\d)? (?:\W )?{{model}}: [^@│\n]*\[ai(?: error| *│)'
    hint: Check that the agent's model server is up.
# The footer goes back to idle while a tool runs, for up to 60 s. So only a closing message ends a turn early.
settle: 65
startup: 120
