"""python -m cmd_chat.agent FOLDER --model NAME -- COMMAND…

It takes tasks one at a time. Its tool writes the task to /root/out.txt, through the shell that COMMAND opens.
"""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path
from shlex import quote

from cmd_chat.cases import case_of


class Agent:
    def __init__(self, folder, name, command):
        self.folder, self.name = folder, name
        self.shell = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.tool(":")
        self.room = socket.socket(socket.AF_UNIX)
        self.room.connect(str(folder / "room"))

    def send(self, *messages):
        self.room.sendall("".join(json.dumps(message) + "\n" for message in messages).encode())

    def say(self, text):
        self.send({"op": "say", "name": self.name, "text": text})

    def think(self, on):
        self.send({"op": "thinking", "name": self.name, "on": on})

    def tool(self, command):
        print(f"{command}; echo", file=self.shell.stdin, flush=True)
        self.shell.stdout.readline()

    def work(self, task, granted, opener):
        case = case_of(self.folder, task)
        if case.end == "ignore":
            return
        time.sleep(case.start)
        if opener and granted:
            self.say(f"† working on — {task}")
        self.think(True)
        self.send(*case.first)
        time.sleep(3600 if case.end == "hang" else case.think)
        if case.end == "die":
            sys.exit(1)
        self.think(False)
        if not granted:
            self.say(f"ada: I don't have sandbox drive (ask the owner), but try this:\n{case.words}")
        elif case.end == "error":
            self.say("ada: [ai error: connection refused]")
        else:
            self.send(*case.during)
            self.tool(f"sleep {case.gap}; printf %s {quote(task if case.solves else 'no')} > /root/out.txt")
            self.send(*case.last)
            if case.end == "close":
                self.say(f"† @ada {case.words}")

    def run(self):
        self.send({"op": "join", "name": self.name})
        for line in self.room.makefile():
            start = time.monotonic()
            self.work(**json.loads(line))
            with (self.folder / "worked.jsonl").open("a") as log:
                print([start, time.monotonic()], file=log)


if __name__ == "__main__":
    Agent(Path(sys.argv[1]), sys.argv[3], sys.argv[5:]).run()
