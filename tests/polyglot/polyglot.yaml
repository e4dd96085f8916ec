command: python3 -IS /opt/polyglot/agent.py {{model}} {{url}}
mount: .:/opt/polyglot
harness: [agent.py]
idle: {match: '^task>$', last: 1}
done: '^closing: '
summary: '^closing: (.*)$'
