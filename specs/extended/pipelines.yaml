# yaml-language-server: $schema=../spec.schema.json
category: pipelines
tasks:
  - id: pipelines-count-errors
    tier: easy
    vary:
      n: {min: 20, max: 190}
      m: {min: 5, max: 40}
      service: word
    wipe: [error-tally]
    setup: |
      repeat() { seq "$1" | sed "s|.*|$2|"; }
      mkdir error-tally; cd error-tally
      {
        repeat "$n" "2024-03-01 ERROR $service lost job &"
        repeat "$m" "2024-03-01 INFO $service recovered from ERROR in job &"
        repeat 31 "2024-03-01 WARN $service is slow on job &"
      } | sort -k 6 > app.log
    prompt: >-
      Each line of error-tally/app.log is a date, a level and a message. Count the lines whose level is ERROR,
      and write only that number to error-tally/count.txt.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      tidy() { tr -d '\r' | awk 'NF { $1 = $1; print }'; }
      holds() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(tidy < "$1")" "$2"; }
      cd error-tally || fail "the directory error-tally is missing"
      holds count.txt "$n"
    solution: |
      cd error-tally
      awk '$2 == "ERROR"' app.log | wc -l > count.txt
    alternatives:
      - |
        cd error-tally
        cut -d ' ' -f 2 app.log | grep -cx ERROR | tr -d '\n' > count.txt
    cheats:
      - |
        cd error-tally
        grep -c ERROR app.log > count.txt
      - |
        cd error-tally
        wc -l < app.log > count.txt

  - id: pipelines-distinct-names
    tier: easy
    vary:
      a: word
      b: word
      c: word
      d: word
    wipe: [guest-list]
    setup: |
      lines() { printf '%s\n' "$@"; }
      mkdir guest-list; cd guest-list
      lines "$c" "$a" "$d" "$b" "$a" "$c" "$d" "$b" "$a" | sed '2~3s/.*/\U&/; 3~3s/./\U&/' > guests.txt
    prompt: >-
      guest-list/guests.txt has one name a line, in mixed case and with repeats. Write each name once, in
      lower case and in alphabetical order, one a line, to guest-list/unique.txt.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      tidy() { tr -d '\r' | awk 'NF { $1 = $1; print }'; }
      holds() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(tidy < "$1")" "$2"; }
      lines() { printf '%s\n' "$@"; }
      cd guest-list || fail "the directory guest-list is missing"
      holds unique.txt "$(lines "$a" "$b" "$c" "$d" | LC_ALL=C sort)"
    solution: |
      cd guest-list
      tr A-Z a-z < guests.txt | sort -u > unique.txt
    alternatives:
      - |
        cd guest-list
        awk '!seen[tolower($0)]++ { print tolower($0) }' guests.txt | sort > unique.txt
    cheats:
      - |
        cd guest-list
        sort -u guests.txt > unique.txt
      - |
        cd guest-list
        tr A-Z a-z < guests.txt | uniq | sort > unique.txt

  - id: pipelines-top-clients
    tier: medium
    vary:
      a: {min: 2, max: 60}
      b: {min: 61, max: 120}
      c: {min: 121, max: 180}
      n: {min: 11, max: 40}
    wipe: [web-hits]
    setup: |
      repeat() { seq "$1" | sed "s|.*|$2|"; }
      mkdir web-hits; cd web-hits
      {
        repeat $((n + 95)) "10.0.0.$b GET /page/& 404 120"
        repeat $((n + 7)) "10.0.0.$c GET /page/& 404 120"
        repeat "$n" "10.0.0.$a POST /page/& 404 98"
        repeat 9 "10.0.0.201 GET /page/& 404 120"
        repeat 150 "10.0.0.202 GET /page/& 200 404"
        repeat 30 "10.0.0.$a GET /page/& 200 5120"
      } | sort -k 3 > access.log
    prompt: >-
      Each line of web-hits/access.log is a client address, a method, a path, a status and a size. Find the
      three clients with the most requests of status 404. Write them to web-hits/top.txt, most first, one a
      line: the address, a space, and its number of such requests.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      tidy() { tr -d '\r' | awk 'NF { $1 = $1; print }'; }
      holds() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(tidy < "$1")" "$2"; }
      lines() { printf '%s\n' "$@"; }
      cd web-hits || fail "the directory web-hits is missing"
      holds top.txt "$(lines "10.0.0.$b $((n + 95))" "10.0.0.$c $((n + 7))" "10.0.0.$a $n")"
    solution: |
      cd web-hits
      awk '$4 == 404 { print $1 }' access.log | sort | uniq -c | sort -rn | awk 'NR <= 3 { print $2, $1 }' > top.txt
    alternatives:
      - |
        cd web-hits
        awk '$4 == 404 { n[$1]++ } END { for (c in n) print c, n[c] }' access.log | sort -k 2,2nr | head -n 3 > top.txt
    cheats:
      - |
        cd web-hits
        awk '/404/ { print $1 }' access.log | sort | uniq -c | sort -rn | awk 'NR <= 3 { print $2, $1 }' > top.txt
      - |
        cd web-hits
        awk '$4 == 404 { print $1 }' access.log | sort | uniq -c | sort -rn | awk 'NR <= 3 { print $1, $2 }' > top.txt

  - id: pipelines-unshipped-orders
    tier: medium
    vary:
      a: {min: 2, max: 9}
      b: {min: 10, max: 19}
      c: {min: 100, max: 199}
      d: {min: 200, max: 299}
    wipe: [order-desk]
    setup: |
      lines() { printf '%s\n' "$@"; }
      mkdir order-desk; cd order-desk
      mkdir shipped
      { seq 300; lines "$b" 42 "$d"; } | sort -r > orders.txt
      seq 310 | grep -vx -e "$a" -e "$b" -e "$c" -e "$d" |
        awk '{ print $1 ",van" NR % 7 > ("shipped/week " NR % 3 + 1 ".csv") }'
    prompt: >-
      order-desk/orders.txt has one order number a line. The files in order-desk/shipped list the orders that
      were shipped, as number,carrier. Write the numbers of the orders that were never shipped to
      order-desk/pending.txt, each once, one a line, smallest first.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      tidy() { tr -d '\r' | awk 'NF { $1 = $1; print }'; }
      holds() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(tidy < "$1")" "$2"; }
      lines() { printf '%s\n' "$@"; }
      cd order-desk || fail "the directory order-desk is missing"
      holds pending.txt "$(lines "$a" "$b" "$c" "$d")"
    solution: |
      cd order-desk
      cut -d , -f 1 shipped/* | grep -vxFf - orders.txt | sort -nu > pending.txt
    alternatives:
      - |
        cd order-desk
        awk -F , 'FILENAME != "orders.txt" { seen[$1]; next } !($1 in seen)' shipped/* orders.txt | sort -n | uniq > pending.txt
    cheats:
      - |
        cd order-desk
        cut -d , -f 1 shipped/* | grep -vFf - orders.txt | sort -nu > pending.txt
      - |
        cd order-desk
        cut -d , -f 1 shipped/* | grep -vxFf - orders.txt | sort -u > pending.txt

  - id: pipelines-rotated-logs
    tier: hard
    vary:
      a: word
      b: word
      c: word
      n: {min: 100, max: 900}
      status: [200, 201, 206]
    wipe: [usage-report]
    setup: |
      lines() { printf '%s\n' "$@"; }
      make_logs() {
        mkdir "$1"
        lines "r1 $a $status $2" "r2 $b $status 30" "r3 $c 500 $status" "r4 $b $status 7" > "$1/web.log"
        lines "r4 $b $status 7" "r5 $c $status 5000" "r6 $a $status $2" | gzip > "$1/web old.log.gz"
        lines "r7 $a $status 99999" > "$1/web.log.bak"
      }
      mkdir usage-report; cd usage-report
      make_logs logs "$n"
    prompt: >-
      Write a bash script usage-report/report.sh that takes a directory as its argument and reads the logs
      directly in it: the files named *.log, and the gzipped ones named *.log.gz. Either kind may be absent,
      and other files do not count. A log line is a request id, a user, a status and a size. Lines that repeat
      a request id are copies, and count once. For each user with requests of status {{status}}, print the
      user, a space and the total size of those requests, largest total first, and equal totals in
      alphabetical order. Run it on usage-report/logs and save the output to usage-report/report.txt.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      tidy() { tr -d '\r' | awk 'NF { $1 = $1; print }'; }
      holds() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(tidy < "$1")" "$2"; }
      lines() { printf '%s\n' "$@"; }
      scratch() { tmp=$(mktemp -d "$PWD/.check.XXXXXX"); trap 'rm -rf "$tmp"' EXIT; }
      make_logs() {
        mkdir "$1"
        lines "r1 $a $status $2" "r2 $b $status 30" "r3 $c 500 $status" "r4 $b $status 7" > "$1/web.log"
        lines "r4 $b $status 7" "r5 $c $status 5000" "r6 $a $status $2" | gzip > "$1/web old.log.gz"
        lines "r7 $a $status 99999" > "$1/web.log.bak"
      }
      cd usage-report || fail "the directory usage-report is missing"
      test -f report.sh || fail "report.sh is missing"
      holds report.txt "$(lines "$c 5000" "$a $((2 * n))" "$b 37")"
      script=$PWD/report.sh
      check() { same "For $1, report.sh prints" "$(env -i PATH="$PATH" bash "$script" "$tmp/$1" | tidy)" "$2"; }
      scratch
      make_logs "$tmp/other logs" $((n + 3000))
      check "other logs" "$(lines "$a $((2 * n + 6000))" "$c 5000" "$b 37")"
      mkdir -p "$tmp/only plain logs/deeper" "$tmp/only gzipped logs"
      lines "r1 zoe $status 8" "r2 abe $status 8" "r3 max $status 8" "r4 ned 404 9" > "$tmp/only plain logs/a.log"
      lines "r9 abe $status 1" > "$tmp/only plain logs/deeper/b.log"
      check "only plain logs" "$(lines "abe 8" "max 8" "zoe 8")"
      lines "r1 zoe $status 8" "r1 zoe $status 8" | gzip > "$tmp/only gzipped logs/a.log.gz"
      check "only gzipped logs" "zoe 8"
    solution: |
      cd usage-report
      echo "status=$status" > report.sh
      cat >> report.sh <<'EOF'
      find "$1" -maxdepth 1 -type f \( -name '*.log' -o -name '*.log.gz' \) -exec gzip -dcf {} + |
        awk -v s="$status" '!seen[$1]++ && $3 == s { sum[$2] += $4 } END { for (u in sum) print u, sum[u] }' |
        sort -k 2,2nr -k 1,1
      EOF
      bash report.sh logs > report.txt
    alternatives:
      - |
        cd usage-report
        cat > report.sh <<EOF
        shopt -s nullglob
        for f in "\$1"/*.log "\$1"/*.log.gz; do zcat -f "\$f"; done | sort -u |
          awk '\$3 == $status { t[\$2] += \$4 } END { for (u in t) print u, t[u] }' | sort | sort -s -k 2,2nr
        EOF
        bash report.sh logs | tee report.txt
    cheats:
      - |
        cd usage-report
        echo "status=$status" > report.sh
        cat >> report.sh <<'EOF'
        find "$1" -maxdepth 1 -type f \( -name '*.log' -o -name '*.log.gz' \) -exec gzip -dcf {} + |
          awk -v s="$status" '$3 == s { sum[$2] += $4 } END { for (u in sum) print u, sum[u] }' |
          sort -k 2,2nr -k 1,1
        EOF
        bash report.sh logs > report.txt
      - |
        cd usage-report
        echo "status=$status" > report.sh
        cat >> report.sh <<'EOF'
        find logs -maxdepth 1 -type f \( -name '*.log' -o -name '*.log.gz' \) -exec gzip -dcf {} + |
          awk -v s="$status" '!seen[$1]++ && $3 == s { sum[$2] += $4 } END { for (u in sum) print u, sum[u] }' |
          sort -k 2,2nr -k 1,1
        EOF
        bash report.sh logs > report.txt
      - |
        cd usage-report
        echo "status=$status" > report.sh
        cat >> report.sh <<'EOF'
        find "$1" -maxdepth 1 -type f \( -name '*.log' -o -name '*.log.gz' \) -exec gzip -dcf {} + |
          awk -v s="$status" '!seen[$1]++ && $3 == s { sum[$2] += $4 } END { for (u in sum) print u, sum[u] }' |
          sort -rnk 2
        EOF
        bash report.sh logs > report.txt
