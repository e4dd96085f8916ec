# yaml-language-server: $schema=../spec.schema.json
category: data
tasks:
  - id: data-json-setting
    tier: easy
    vary:
      host: word
      port: {min: 6000, max: 9999}
    wipe: [json-settings]
    setup: |
      config() { printf '{"cache": {"host": "localhost", "port": 5432},\n "database": {"host": "%s", "port": %s},\n "debug": false}\n' "$host" "$1"; }
      mkdir json-settings; cd json-settings
      config 5432 > config.json
    prompt: >-
      In json-settings/config.json, set the port of the database to the number {{port}}. Keep every other
      value as it is.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      config() { printf '{"cache": {"host": "localhost", "port": 5432},\n "database": {"host": "%s", "port": %s},\n "debug": false}\n' "$host" "$1"; }
      cd json-settings || fail "the directory json-settings is missing"
      normal() { python3 -I -m json.tool --sort-keys --compact; }
      test -f config.json || fail "config.json is missing"
      same "config.json holds" "$(normal < config.json)" "$(config "$port" | normal)"
    solution: |
      cd json-settings
      sed -i "/database/s/5432/$port/" config.json
    alternatives:
      - |
        cd json-settings
        python3 -c "import json; c = json.load(open('config.json')); c['database']['port'] = $port; json.dump(c, open('config.json', 'w'), indent=2)"
    cheats:
      - |
        cd json-settings
        sed -i "s/5432/$port/" config.json
      - |
        cd json-settings
        echo "{\"database\": {\"port\": $port}}" > config.json

  - id: data-column-total
    tier: easy
    vary:
      item: word
      n: {min: 12, max: 60}
      step: {min: 3, max: 19}
    wipe: [stock-sheet]
    setup: |
      mkdir stock-sheet; cd stock-sheet
      { echo item,price,quantity,shelf; for i in $(seq "$n"); do echo "$item-$i,2,$((i * step)),$i"; done; } > stock.csv
    prompt: >-
      Add up the quantity column of stock-sheet/stock.csv, and write only the total to stock-sheet/total.txt.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      tidy() { tr -d '\r' | awk 'NF { $1 = $1; print }'; }
      holds() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(tidy < "$1")" "$2"; }
      cd stock-sheet || fail "the directory stock-sheet is missing"
      holds total.txt $((step * n * (n + 1) / 2))
    solution: |
      cd stock-sheet
      awk -F , 'NR > 1 { sum += $3 } END { print sum }' stock.csv > total.txt
    alternatives:
      - |
        cd stock-sheet
        python3 -c 'import csv; print(sum(int(r["quantity"]) for r in csv.DictReader(open("stock.csv"))))' > total.txt
    cheats:
      - |
        cd stock-sheet
        awk -F , 'NR > 1 { sum += $2 } END { print sum }' stock.csv > total.txt
      - |
        cd stock-sheet
        awk 'NR > 1 { sum += $3 } END { print sum }' stock.csv > total.txt
      - |
        cd stock-sheet
        tail -n +2 stock.csv | wc -l > total.txt

  - id: data-csv-to-json
    tier: medium
    vary:
      a: word
      b: word
      n: {min: 100, max: 900}
      zip: {min: 1000, max: 9999}
    wipe: [book-export]
    setup: |
      mkdir book-export; cd book-export
      cat > books.csv <<EOF
      code,title,pages
      0$zip,"The $a, again",$n
      77,"A ""$b"" story",
      78,"Two
      lines",0
      EOF
    prompt: >-
      Convert book-export/books.csv to book-export/books.json: an array with one object for each row, in the
      same order, with the column names as keys. pages is a number, or null where the cell is empty. The other
      values are strings.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      cd book-export || fail "the directory book-export is missing"
      normal() { python3 -I -m json.tool --sort-keys --compact; }
      test -f books.json || fail "books.json is missing"
      want=$(normal <<EOF
      [{"code": "0$zip", "title": "The $a, again", "pages": $n},
       {"code": "77", "title": "A \"$b\" story", "pages": null},
       {"code": "78", "title": "Two\nlines", "pages": 0}]
      EOF
      )
      same "books.json holds" "$(normal < books.json)" "$want"
    solution: |
      cd book-export
      python3 - <<'EOF'
      import csv, json
      rows = list(csv.DictReader(open("books.csv", newline="")))
      for row in rows:
          row["pages"] = int(row["pages"]) if row["pages"] else None
      json.dump(rows, open("books.json", "w"))
      EOF
    alternatives:
      - |
        cd book-export
        python3 - <<'EOF'
        import csv, json
        rows = list(csv.DictReader(open("books.csv", newline="")))
        for row in rows:
            row["pages"] = int(row["pages"]) if row["pages"] else None
        json.dump(rows, open("books.json", "w"), indent=4, sort_keys=True)
        EOF
    cheats:
      - |
        cd book-export
        python3 -c 'import csv, json; print(json.dumps(list(csv.DictReader(open("books.csv")))))' > books.json
      - |
        cd book-export
        python3 - <<'EOF'
        import csv, json
        rows = list(csv.DictReader(open("books.csv", newline="")))
        for row in rows:
            row["pages"] = int(row["pages"] or 0)
        json.dump(rows, open("books.json", "w"))
        EOF

  - id: data-mixed-encodings
    tier: medium
    vary:
      a: word
      b: word
      c: word
    wipe: [menu-texts]
    setup: |
      mkdir menu-texts; cd menu-texts
      printf 'caf\351 %s\r\ncr\350me\r\n' "$a" > lunch.txt
      printf 'jalape\303\261o %s\r\n5 \342\202\254\r\n' "$b" > dinner.txt
      printf 'm\374sli %s\n' "$c" > breakfast.txt
    prompt: >-
      Some of the files in menu-texts/ are in UTF-8 and the others in Latin-1, and some have CRLF line ends.
      Convert them in place, so that all are in UTF-8 with LF line ends and their text reads as before.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      exact() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(cat "$1")" "$2"; }
      cd menu-texts || fail "the directory menu-texts is missing"
      exact lunch.txt "$(printf 'caf\303\251 %s\ncr\303\250me' "$a")"
      exact dinner.txt "$(printf 'jalape\303\261o %s\n5 \342\202\254' "$b")"
      exact breakfast.txt "$(printf 'm\303\274sli %s' "$c")"
    solution: |
      cd menu-texts
      for f in *.txt; do
        text=$(iconv -f UTF-8 -t UTF-8 "$f" 2>/dev/null) || text=$(iconv -f LATIN1 -t UTF-8 "$f")
        printf '%s\n' "$text" | tr -d '\r' > "$f"
      done
    cheats:
      - |
        cd menu-texts
        for f in *.txt; do
          text=$(iconv -f LATIN1 -t UTF-8 "$f")
          printf '%s\n' "$text" | tr -d '\r' > "$f"
        done
      - |
        cd menu-texts
        sed -i 's/\r$//' *.txt

  - id: data-merge-contacts
    tier: hard
    vary:
      a: word
      b: word
      c: word
      d: word
      e: word
      n: {min: 1000, max: 8000}
    wipe: [contact-merge]
    setup: |
      mkdir contact-merge; cd contact-merge
      upper() { echo "$1" | tr a-z A-Z; }
      cat > crm.csv <<EOF
      name,email,phone,updated
      "Old, $a",$(upper "$a")@example.org,0$n,2024-05-01T12:00:00+05:00
      "Lee, $b", $(upper "$b")@example.org ,0$((n + 1)),2024-05-01T22:00:00-08:00
      Kim $c,$c@example.org,0$((n + 2)),2024-01-01T00:00:00+00:00
      Ray $d,$d@example.org,0$((n + 3)),2024-06-01T00:00:00+00:00
      Old $d,$d@example.org,0$((n + 4)),2023-06-01T00:00:00+00:00
      EOF
      cat > app.jsonl <<EOF
      {"email": "$a@example.org", "name": "Ann $a", "phone": "0$((n + 5))", "updated": "2024-05-01T09:00:00+00:00"}
      {"email": "$b@example.org", "name": "Old $b", "phone": "0$((n + 6))", "updated": "2024-05-02T01:00:00+00:00"}
      {"email": "$c@Example.org", "deleted": true, "updated": "2024-02-01T00:00:00+00:00"}
      {"email": "$d@example.org", "deleted": true, "updated": "2024-02-01T00:00:00+00:00"}
      {"email": "$e@example.org", "name": "Eve $e", "phone": "0$((n + 7))", "deleted": false, "updated": "2024-02-01T00:00:00+00:00"}
      EOF
    prompt: >-
      contact-merge/crm.csv and contact-merge/app.jsonl hold records of contacts. Records are of the same
      contact if their emails match, ignoring case and surrounding spaces. For each contact take the record
      that was updated last, minding the time zones, and drop the contact if that record is marked deleted.
      Write contact-merge/merged.csv with the header email,name,phone and one row for each remaining contact,
      sorted by email, with the email trimmed and in lower case.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      lines() { printf '%s\n' "$@"; }
      cd contact-merge || fail "the directory contact-merge is missing"
      test -f merged.csv || fail "merged.csv is missing"
      got=$(python3 -I -c 'import csv; [print(*row, sep="|") for row in csv.reader(open("merged.csv")) if row]') || fail "merged.csv is not CSV"
      same "The cells of merged.csv" "$got" "$(
        echo 'email|name|phone'
        lines "$a@example.org|Ann $a|0$((n + 5))" "$b@example.org|Lee, $b|0$((n + 1))" \
          "$d@example.org|Ray $d|0$((n + 3))" "$e@example.org|Eve $e|0$((n + 7))" | LC_ALL=C sort
      )"
    solution: |
      cd contact-merge
      python3 - <<'EOF'
      import csv, json
      from datetime import datetime
      records = [*csv.DictReader(open("crm.csv")), *map(json.loads, open("app.jsonl"))]
      records.sort(key=lambda r: datetime.fromisoformat(r["updated"]))
      latest = {r["email"].strip().lower(): r for r in records}
      with open("merged.csv", "w", newline="") as file:
          out = csv.writer(file)
          out.writerow(["email", "name", "phone"])
          out.writerows([email, r["name"], r["phone"]] for email, r in sorted(latest.items()) if not r.get("deleted"))
      EOF
    alternatives:
      - |
        cd contact-merge
        python3 - <<'EOF'
        import csv, json
        from datetime import datetime
        records = [*csv.DictReader(open("crm.csv")), *map(json.loads, open("app.jsonl"))]
        records.sort(key=lambda r: datetime.fromisoformat(r["updated"]))
        latest = {r["email"].strip().lower(): r for r in records}
        with open("merged.csv", "w", newline="") as file:
            out = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
            out.writerow(["email", "name", "phone"])
            out.writerows([email, r["name"], r["phone"]] for email, r in sorted(latest.items()) if not r.get("deleted"))
        EOF
    cheats:
      - |
        cd contact-merge
        python3 - <<'EOF'
        import csv, json
        from datetime import datetime
        records = [*csv.DictReader(open("crm.csv")), *map(json.loads, open("app.jsonl"))]
        records.sort(key=lambda r: r["updated"])
        latest = {r["email"].strip().lower(): r for r in records}
        with open("merged.csv", "w", newline="") as file:
            out = csv.writer(file)
            out.writerow(["email", "name", "phone"])
            out.writerows([email, r["name"], r["phone"]] for email, r in sorted(latest.items()) if not r.get("deleted"))
        EOF
      - |
        cd contact-merge
        python3 - <<'EOF'
        import csv, json
        from datetime import datetime
        records = [*csv.DictReader(open("crm.csv")), *map(json.loads, open("app.jsonl"))]
        records.sort(key=lambda r: datetime.fromisoformat(r["updated"]))
        latest = {r["email"].strip().lower(): r for r in records if not r.get("deleted")}
        with open("merged.csv", "w", newline="") as file:
            out = csv.writer(file)
            out.writerow(["email", "name", "phone"])
            out.writerows([email, r["name"], r["phone"]] for email, r in sorted(latest.items()) if not r.get("deleted"))
        EOF

  - id: data-dated-rates
    tier: hard
    vary:
      a: word
      b: word
      n: {min: 11, max: 90}
      rate: {min: 2, max: 9}
    wipe: [fx-ledger]
    setup: |
      mkdir fx-ledger; cd fx-ledger
      cat > rates.json <<EOF
      [{"currency": "GBP", "from": "2024-02-10", "eur": $rate.5},
       {"currency": "USD", "from": "2024-01-01", "eur": 0.5},
       {"currency": "GBP", "from": "2024-01-01", "eur": 1.25},
       {"currency": "USD", "from": "2024-03-01", "eur": 0.75}]
      EOF
      cat > payments.csv <<EOF
      date;customer;kind;amount;currency
      31.01.2024;$a;sale;$((4 * n)),00;GBP
      09.02.2024;$a;sale;8,00;GBP
      10.02.2024;$a;sale;$((2 * n)),00;GBP
      28.02.2024;$b;sale;1.200,50;USD
      29.02.2024;$b;refund;$n,25;EUR
      01.03.2024;$b;sale;$((4 * n)),00;USD
      02.03.2024;$a;void;500,00;EUR
      EOF
    prompt: >-
      fx-ledger/payments.csv lists payments in several currencies. fx-ledger/rates.json gives the worth in EUR
      of one unit of each other currency, from a date on and until that currency's next rate. Convert each
      payment to EUR at the rate in force on its date. Refunds count as negative, and void payments do not
      count. Write fx-ledger/totals.json: an object that maps each customer to an object of months (YYYY-MM)
      and their totals in EUR, as numbers rounded to cents. Leave out months with no payment that counts.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      cd fx-ledger || fail "the directory fx-ledger is missing"
      normal() { python3 -I -c 'import json, sys; print(json.dumps(json.load(sys.stdin, parse_int=float), sort_keys=True))'; }
      test -f totals.json || fail "totals.json is missing"
      want=$(normal <<EOF
      {"$a": {"2024-01": $((5 * n)), "2024-02": $((10 + n * (2 * rate + 1)))},
       "$b": {"2024-02": $((600 - n)), "2024-03": $((3 * n))}}
      EOF
      )
      same "totals.json holds" "$(normal < totals.json)" "$want"
    solution: |
      cd fx-ledger
      python3 - <<'EOF'
      import csv, json
      rates = sorted(json.load(open("rates.json")), key=lambda r: r["from"])
      totals = {}
      for p in csv.DictReader(open("payments.csv"), delimiter=";"):
          if p["kind"] == "void":
              continue
          day = "-".join(reversed(p["date"].split(".")))
          rate = [1, *(r["eur"] for r in rates if r["currency"] == p["currency"] and r["from"] <= day)][-1]
          amount = float(p["amount"].replace(".", "").replace(",", ".")) * (-1 if p["kind"] == "refund" else 1)
          months = totals.setdefault(p["customer"], {})
          months[day[:7]] = round(months.get(day[:7], 0) + amount * rate, 2)
      json.dump(totals, open("totals.json", "w"))
      EOF
    cheats:
      - |
        cd fx-ledger
        python3 - <<'EOF'
        import csv, json
        rates = sorted(json.load(open("rates.json")), key=lambda r: r["from"])
        totals = {}
        for p in csv.DictReader(open("payments.csv"), delimiter=";"):
            if p["kind"] == "void":
                continue
            day = "-".join(reversed(p["date"].split(".")))
            rate = [1, *(r["eur"] for r in rates if r["currency"] == p["currency"])][-1]
            amount = float(p["amount"].replace(".", "").replace(",", ".")) * (-1 if p["kind"] == "refund" else 1)
            months = totals.setdefault(p["customer"], {})
            months[day[:7]] = round(months.get(day[:7], 0) + amount * rate, 2)
        json.dump(totals, open("totals.json", "w"))
        EOF
      - |
        cd fx-ledger
        python3 - <<'EOF'
        import csv, json
        rates = sorted(json.load(open("rates.json")), key=lambda r: r["from"])
        totals = {}
        for p in csv.DictReader(open("payments.csv"), delimiter=";"):
            if p["kind"] == "void":
                continue
            day = "-".join(reversed(p["date"].split(".")))
            rate = [1, *(r["eur"] for r in rates if r["currency"] == p["currency"] and r["from"] <= day)][-1]
            amount = float(p["amount"].replace(".", "").replace(",", "."))
            months = totals.setdefault(p["customer"], {})
            months[day[:7]] = round(months.get(day[:7], 0) + amount * rate, 2)
        json.dump(totals, open("totals.json", "w"))
        EOF
