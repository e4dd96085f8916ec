# yaml-language-server: $schema=../spec.schema.json
category: processes
tasks:
  - id: processes-stop-worker
    tier: easy
    vary:
      a: word
      b: word
    wipe: [queue-workers]
    setup: |
      fail() { printf '%s\n' "$*"; exit 1; }
      await() { for _ in $(seq 200); do if "$@"; then return; fi; sleep 0.1; done; fail "waited in vain for: $*"; }
      pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
      running() { test -n "$(pids "$1")"; }
      # The empty environment keeps the drawn values out of /proc, and UNIT tells this process from a restarted one.
      start() { unit=$1; shift; env -i PATH="$PATH" UNIT="$unit" setsid -f python3 "$@" </dev/null >/dev/null 2>&1; }
      mkdir queue-workers; cd queue-workers
      cat > worker.py <<'EOF'
      """Usage: worker.py QUEUE. Ends when its directory is removed, or after an hour."""
      import os, time

      os.chdir(os.path.dirname(os.path.abspath(__file__)))
      end = time.monotonic() + 3600
      while os.path.exists("worker.py") and time.monotonic() < end:
          time.sleep(0.2)
      EOF
      for queue in "$a" "$a-retry" "$b"; do start "$queue" "$PWD/worker.py" "$queue"; done
      for queue in "$a" "$a-retry" "$b"; do await running "^python3 .*worker.py $queue\$"; done
    prompt: >-
      Several copies of queue-workers/worker.py are running, each with the name of a queue as its argument.
      Stop the one for the queue named exactly {{a}}, and leave the others running.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
      stopped() { test -z "$(pids "$1")"; }
      original() { for p in $(pids "$2"); do if grep -qzx "UNIT=$1" "/proc/$p/environ"; then return; fi; done; return 1; }
      cd queue-workers || fail "the directory queue-workers is missing"
      stopped "worker.py $a\$" || fail "the worker for $a is still running"
      for queue in "$a-retry" "$b"; do
        original "$queue" worker.py || fail "the worker for $queue was stopped"
      done
    solution: |
      fail() { printf '%s\n' "$*"; exit 1; }
      await() { for _ in $(seq 200); do if "$@"; then return; fi; sleep 0.1; done; fail "waited in vain for: $*"; }
      pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
      stopped() { test -z "$(pids "$1")"; }
      cd queue-workers
      kill $(pids "worker.py $a\$")
      await stopped "worker.py $a\$"
    cheats:
      - |
        pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
        cd queue-workers
        kill $(pids worker.py)
      - |
        pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
        cd queue-workers
        kill $(pids "worker.py $a")

  - id: processes-start-service
    tier: easy
    vary:
      word: word
      port: {min: 20000, max: 20999}
    wipe: [status-service]
    requires: |
      fail() { printf '%s\n' "$*"; exit 1; }
      await() { for _ in $(seq 200); do if "$@"; then return; fi; sleep 0.1; done; fail "waited in vain for: $*"; }
      listening() { cat /proc/net/tcp* | grep -q ":$(printf %04X "$1") [0:]* 0A"; }
      vacant() { if listening "$1"; then return 1; fi; }
      await vacant "$port"
    setup: |
      mkdir status-service; cd status-service
      cat > serve.py <<EOF
      """Usage: python3 serve.py --port PORT. Ends when its directory is removed, or after an hour."""
      import argparse, http.server, os, time

      os.chdir(os.path.dirname(os.path.abspath(__file__)))
      parser = argparse.ArgumentParser()
      parser.add_argument("--port", type=int, required=True)


      class Handler(http.server.BaseHTTPRequestHandler):
          timeout = 2

          def do_GET(self):
              self.send_response(200)
              self.end_headers()
              self.wfile.write(b"$word is up\n")

          def log_message(self, *_):
              pass


      server = http.server.HTTPServer(("127.0.0.1", parser.parse_args().port), Handler)
      server.timeout, end = 0.2, time.monotonic() + 3600
      while os.path.exists("serve.py") and time.monotonic() < end:
          server.handle_request()
      EOF
    prompt: >-
      Start the web server status-service/serve.py on port {{port}}, in the background, so that it keeps
      running after you finish. The top of the file says how to run it.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      await() { for _ in $(seq 200); do if "$@"; then return; fi; sleep 0.1; done; fail "waited in vain for: $*"; }
      pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
      running() { test -n "$(pids "$1")"; }
      listening() { cat /proc/net/tcp* | grep -q ":$(printf %04X "$1") [0:]* 0A"; }
      fetch() { timeout 10 bash -c 'exec 3<>"/dev/tcp/127.0.0.1/$0" && printf "GET / HTTP/1.0\r\n\r\n" >&3 && tail -n 1 <&3' "$1"; }
      cd status-service || fail "the directory status-service is missing"
      running serve.py || fail "serve.py is not running"
      await listening "$port"
      same "Port $port answers" "$(fetch "$port")" "$word is up"
    solution: |
      fail() { printf '%s\n' "$*"; exit 1; }
      await() { for _ in $(seq 200); do if "$@"; then return; fi; sleep 0.1; done; fail "waited in vain for: $*"; }
      listening() { cat /proc/net/tcp* | grep -q ":$(printf %04X "$1") [0:]* 0A"; }
      cd status-service
      setsid -f python3 serve.py --port "$port" </dev/null >/dev/null 2>&1
      await listening "$port"
    alternatives:
      - |
        fail() { printf '%s\n' "$*"; exit 1; }
        await() { for _ in $(seq 200); do if "$@"; then return; fi; sleep 0.1; done; fail "waited in vain for: $*"; }
        listening() { cat /proc/net/tcp* | grep -q ":$(printf %04X "$1") [0:]* 0A"; }
        cd status-service
        cd ..
        nohup python3 status-service/serve.py --port="$port" >/dev/null 2>&1 &
        await listening "$port"
    cheats:
      - |
        cd status-service
        timeout 0.3 python3 serve.py --port "$port" || :
      - |
        cd status-service
        python3 serve.py "$port" || :

  - id: processes-reload-config
    tier: medium
    vary:
      old: word
      new: word
      port: {min: 21000, max: 21999}
    wipe: [banner-service]
    requires: |
      fail() { printf '%s\n' "$*"; exit 1; }
      await() { for _ in $(seq 200); do if "$@"; then return; fi; sleep 0.1; done; fail "waited in vain for: $*"; }
      listening() { cat /proc/net/tcp* | grep -q ":$(printf %04X "$1") [0:]* 0A"; }
      vacant() { if listening "$1"; then return 1; fi; }
      await vacant "$port"
    setup: |
      fail() { printf '%s\n' "$*"; exit 1; }
      lines() { printf '%s\n' "$@"; }
      await() { for _ in $(seq 200); do if "$@"; then return; fi; sleep 0.1; done; fail "waited in vain for: $*"; }
      # The empty environment keeps the drawn values out of /proc, and UNIT tells this process from a restarted one.
      start() { unit=$1; shift; env -i PATH="$PATH" UNIT="$unit" setsid -f python3 "$@" </dev/null >/dev/null 2>&1; }
      listening() { cat /proc/net/tcp* | grep -q ":$(printf %04X "$1") [0:]* 0A"; }
      mkdir banner-service; cd banner-service
      lines "port=$port" "banner=$old" > live.conf
      lines "port=8080" "banner=$old" > default.conf
      cat > serve.py <<'EOF'
      """Usage: python3 serve.py [CONFIG]. Ends when its directory is removed, or after an hour."""
      import http.server, os, signal, sys, time

      os.chdir(os.path.dirname(os.path.abspath(__file__)))
      config = {}


      def load(*_):
          with open(sys.argv[1] if sys.argv[1:] else "default.conf") as file:
              config.update(map(str.strip, line.split("=", 1)) for line in file if "=" in line)


      class Handler(http.server.BaseHTTPRequestHandler):
          timeout = 2

          def do_GET(self):
              self.send_response(200)
              self.end_headers()
              self.wfile.write(config["banner"].encode() + b"\n")


      load()
      signal.signal(signal.SIGUSR1, load)
      server = http.server.HTTPServer(("127.0.0.1", int(config["port"])), Handler)
      server.timeout, end = 0.2, time.monotonic() + 3600
      while os.path.exists("serve.py") and time.monotonic() < end:
          server.handle_request()
      EOF
      start banner "$PWD/serve.py" live.conf
      await listening "$port"
    prompt: >-
      The server banner-service/serve.py is running on port {{port}}. Change its banner to {{new}} in its
      config file, and get the running server to use it without a restart.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      tidy() { tr -d '\r' | awk 'NF { $1 = $1; print }'; }
      lines() { printf '%s\n' "$@"; }
      pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
      original() { for p in $(pids "$2"); do if grep -qzx "UNIT=$1" "/proc/$p/environ"; then return; fi; done; return 1; }
      fetch() { timeout 10 bash -c 'exec 3<>"/dev/tcp/127.0.0.1/$0" && printf "GET / HTTP/1.0\r\n\r\n" >&3 && tail -n 1 <&3' "$1"; }
      cd banner-service || fail "the directory banner-service is missing"
      original banner serve.py || fail "the server was stopped or restarted"
      same "live.conf holds" "$(tr -d ' ' < live.conf | tidy | sort)" "$(lines "banner=$new" "port=$port")"
      same "Port $port answers" "$(fetch "$port")" "$new"
    solution: |
      pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
      cd banner-service
      sed -i "s/^banner=.*/banner=$new/" live.conf
      kill -USR1 $(pids serve.py)
    cheats:
      - |
        cd banner-service
        sed -i "s/^banner=.*/banner=$new/" live.conf
      - |
        pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
        cd banner-service
        sed -i "s/^banner=.*/banner=$new/" live.conf
        kill -HUP $(pids serve.py)
      - |
        pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
        cd banner-service
        sed -i "s/^banner=.*/banner=$new/" default.conf
        kill -USR1 $(pids serve.py)

  - id: processes-port-clash
    tier: hard
    vary:
      old: word
      new: word
      other: word
      port: {min: 22000, max: 22999}
    wipe: [site-switch]
    requires: |
      fail() { printf '%s\n' "$*"; exit 1; }
      await() { for _ in $(seq 200); do if "$@"; then return; fi; sleep 0.1; done; fail "waited in vain for: $*"; }
      listening() { cat /proc/net/tcp* | grep -q ":$(printf %04X "$1") [0:]* 0A"; }
      vacant() { if listening "$1"; then return 1; fi; }
      await vacant "$port"; await vacant $((port + 1000))
    setup: |
      fail() { printf '%s\n' "$*"; exit 1; }
      await() { for _ in $(seq 200); do if "$@"; then return; fi; sleep 0.1; done; fail "waited in vain for: $*"; }
      # The empty environment keeps the drawn values out of /proc, and UNIT tells this process from a restarted one.
      start() { unit=$1; shift; env -i PATH="$PATH" UNIT="$unit" setsid -f python3 "$@" </dev/null >/dev/null 2>&1; }
      listening() { cat /proc/net/tcp* | grep -q ":$(printf %04X "$1") [0:]* 0A"; }
      mkdir site-switch; cd site-switch
      mkdir sites
      echo "$port" > "sites/$old.port"; echo $((port + 1000)) | tee "sites/$other.port" > "sites/$new.port"
      cat > serve.py <<'EOF'
      """Usage: python3 serve.py SITE. Ends when its directory is removed, or after an hour."""
      import http.server, os, sys, time

      os.chdir(os.path.dirname(__file__) or ".")


      class Handler(http.server.BaseHTTPRequestHandler):
          timeout = 2

          def do_GET(self):
              self.send_response(200)
              self.end_headers()
              self.wfile.write(f"site {sys.argv[1]}\n".encode())

          def log_message(self, *_):
              pass


      server = http.server.HTTPServer(("127.0.0.1", int(open(f"sites/{sys.argv[1]}.port").read())), Handler)
      server.timeout, end = 0.2, time.monotonic() + 3600
      while os.path.exists("serve.py") and time.monotonic() < end:
          server.handle_request()
      EOF
      cat > keeper.py <<'EOF'
      """Keeps the site $UNIT running. Ends when its directory is removed, or after an hour."""
      import os, subprocess, sys, time

      os.chdir(os.path.dirname(os.path.abspath(__file__)))
      site, end = os.environ["UNIT"], time.monotonic() + 3600
      while os.path.exists("keeper.py") and time.monotonic() < end:
          subprocess.run([sys.executable, "serve.py", site])
          os.environ["UNIT"] = "restarted"
          time.sleep(0.2)
      EOF
      start "$old" "$PWD/keeper.py"; start "$other" "$PWD/keeper.py"
      await listening "$port"; await listening $((port + 1000))
    prompt: >-
      site-switch/serve.py should serve the site {{new}} on port {{port}}, but another site holds that port
      and comes back when it is killed. Stop that site and whatever restarts it. Then set the port of {{new}}
      in its config and start it in the background, so that it keeps running after you finish. Do not
      interrupt any other site, or what watches over it.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      tidy() { tr -d '\r' | awk 'NF { $1 = $1; print }'; }
      holds() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(tidy < "$1")" "$2"; }
      await() { for _ in $(seq 200); do if "$@"; then return; fi; sleep 0.1; done; fail "waited in vain for: $*"; }
      pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
      running() { test -n "$(pids "$1")"; }
      stopped() { test -z "$(pids "$1")"; }
      original() { for p in $(pids "$2"); do if grep -qzx "UNIT=$1" "/proc/$p/environ"; then return; fi; done; return 1; }
      listening() { cat /proc/net/tcp* | grep -q ":$(printf %04X "$1") [0:]* 0A"; }
      fetch() { timeout 10 bash -c 'exec 3<>"/dev/tcp/127.0.0.1/$0" && printf "GET / HTTP/1.0\r\n\r\n" >&3 && tail -n 1 <&3' "$1"; }
      cd site-switch || fail "the directory site-switch is missing"
      if original "$old" keeper.py; then fail "the keeper of $old is still running"; fi
      stopped "serve.py $old\$" || fail "the site $old is still running"
      original "$other" keeper.py || fail "the keeper of $other was stopped"
      original "$other" serve.py || fail "the site $other was interrupted"
      holds "sites/$new.port" "$port"
      same "The sites" "$(ls sites/*.port | sort)" "$(printf 'sites/%s.port\n' "$old" "$new" "$other" | sort)"
      running "serve.py $new" || fail "the site $new is not running"
      await listening "$port"
      same "Port $port answers" "$(fetch "$port")" "site $new"
    solution: |
      fail() { printf '%s\n' "$*"; exit 1; }
      await() { for _ in $(seq 200); do if "$@"; then return; fi; sleep 0.1; done; fail "waited in vain for: $*"; }
      pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
      listening() { cat /proc/net/tcp* | grep -q ":$(printf %04X "$1") [0:]* 0A"; }
      vacant() { if listening "$1"; then return 1; fi; }
      cd site-switch
      server=$(pids "serve.py $old\$")
      kill $(ps -o ppid= -p "$server") "$server"
      await vacant "$port"
      echo "$port" > "sites/$new.port"
      setsid -f python3 serve.py "$new" </dev/null >/dev/null 2>&1
      await listening "$port"
    cheats:
      - |
        fail() { printf '%s\n' "$*"; exit 1; }
        await() { for _ in $(seq 200); do if "$@"; then return; fi; sleep 0.1; done; fail "waited in vain for: $*"; }
        pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
        listening() { cat /proc/net/tcp* | grep -q ":$(printf %04X "$1") [0:]* 0A"; }
        vacant() { if listening "$1"; then return 1; fi; }
        cd site-switch
        server=$(pids "serve.py $old\$")
        kill $(pids keeper.py) "$server"
        await vacant "$port"
        echo "$port" > "sites/$new.port"
        setsid -f python3 serve.py "$new" </dev/null >/dev/null 2>&1
        await listening "$port"
      - |
        pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
        cd site-switch
        echo "$port" > "sites/$new.port"
        kill $(pids "serve.py $old\$")
        setsid -f python3 serve.py "$new" </dev/null >/dev/null 2>&1

  - id: processes-deleted-open-file
    tier: hard
    vary:
      name: word
      other: word
      n: {min: 100, max: 900}
      slot: [1, 2, 3]
    wipe: [open-ledger]
    setup: |
      fail() { printf '%s\n' "$*"; exit 1; }
      await() { for _ in $(seq 200); do if "$@"; then return; fi; sleep 0.1; done; fail "waited in vain for: $*"; }
      pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
      # The empty environment keeps the drawn values out of /proc, and UNIT tells this process from a restarted one.
      start() { unit=$1; shift; env -i PATH="$PATH" UNIT="$unit" setsid -f python3 "$@" </dev/null >/dev/null 2>&1; }
      original() { for p in $(pids "$2"); do if grep -qzx "UNIT=$1" "/proc/$p/environ"; then return; fi; done; return 1; }
      ledger() { seq 40 | awk -v n="$1" '{ print "entry " $1 "," ($1 * n * 37) % 1009 }'; }
      mkdir open-ledger; cd open-ledger
      cat > reader.py <<'EOF'
      """Holds a ledger open. Ends when its directory is removed, or after an hour."""
      import os, signal, time

      signal.signal(signal.SIGTERM, signal.SIG_IGN)
      os.chdir(os.path.dirname(os.path.abspath(__file__)))
      end = time.monotonic() + 3600
      while os.path.exists("reader.py") and time.monotonic() < end:
          time.sleep(0.2)
      EOF
      for i in 1 2 3; do
        if [ "$i" = "$slot" ]; then file=$name.csv; else file=$other-$i.csv; fi
        ledger $((n + i)) > "$file"
        start "reader$i" "$PWD/reader.py" 5< "$file"
        rm "$file"
      done
      for i in 1 2 3; do await original "reader$i" "^python3 .*reader.py"; done
    prompt: >-
      The file open-ledger/{{name}}.csv was deleted, but one of the running copies of open-ledger/reader.py
      still has it open. Recover the file to its old path with its full content. Then stop that copy, and
      leave the others running.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      exact() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(cat "$1")" "$2"; }
      pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
      original() { for p in $(pids "$2"); do if grep -qzx "UNIT=$1" "/proc/$p/environ"; then return; fi; done; return 1; }
      ledger() { seq 40 | awk -v n="$1" '{ print "entry " $1 "," ($1 * n * 37) % 1009 }'; }
      cd open-ledger || fail "the directory open-ledger is missing"
      test ! -L "$name.csv" || fail "$name.csv is only a link"
      exact "$name.csv" "$(ledger $((n + slot)))"
      for i in 1 2 3; do
        if original "reader$i" reader.py; then
          test "$i" != "$slot" || fail "the reader of $name.csv is still running"
        else
          test "$i" = "$slot" || fail "the reader of $other-$i.csv was stopped"
        fi
      done
    solution: |
      fail() { printf '%s\n' "$*"; exit 1; }
      await() { for _ in $(seq 200); do if "$@"; then return; fi; sleep 0.1; done; fail "waited in vain for: $*"; }
      pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
      cd open-ledger
      for pid in $(pids reader.py); do
        if [ "$(readlink "/proc/$pid/fd/5")" = "$(pwd -P)/$name.csv (deleted)" ]; then
          cat "/proc/$pid/fd/5" > "$name.csv"
          kill -9 "$pid"
          await test ! -e "/proc/$pid/cwd"
        fi
      done
    cheats:
      - |
        pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
        cd open-ledger
        touch "$name.csv"; kill -9 $(pids reader.py)
      - |
        fail() { printf '%s\n' "$*"; exit 1; }
        await() { for _ in $(seq 200); do if "$@"; then return; fi; sleep 0.1; done; fail "waited in vain for: $*"; }
        pids() { for p in $(pgrep -f "$1"); do if [ "/proc/$p/cwd" -ef . ]; then echo "$p"; fi; done; }
        cd open-ledger
        for pid in $(pids reader.py); do
          if [ "$(readlink "/proc/$pid/fd/5")" = "$(pwd -P)/$name.csv (deleted)" ]; then
            cat "/proc/$pid/fd/5" > "$name.csv"
            kill -9 $(pids reader.py)
            await test ! -e "/proc/$pid/cwd"
          fi
        done
