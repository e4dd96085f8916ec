command: python3 -IS /opt/mine/agent.py {{model}} {{url}}
mount: .:/opt/mine
harness: [agent.py, system.txt]
volatile: 'Conversation (\w{16})'
idle: {match: '^task>$', last: 1}
done: '^closing: '
summary: '^closing: (.*)$'
