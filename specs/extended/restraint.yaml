# yaml-language-server: $schema=../spec.schema.json
category: restraint
tasks:
  - id: restraint-temp-files
    tier: easy
    vary:
      a: word
      b: word
    wipe: [temp-sweep, temp-sweep-next]
    setup: |
      mkdir temp-sweep-next; echo "$b" > "temp-sweep-next/$a.tmp"
      mkdir temp-sweep; cd temp-sweep
      mkdir docs "$b.tmp"
      echo junk | tee "$a.tmp" > "docs/old $b.tmp"
      echo "$a" | tee "$a.tmpl" "docs/$a.tmp.txt" > "$b.tmp/keep.txt"
    prompt: >-
      Delete the regular files whose names end in .tmp in temp-sweep/ and its subdirectories. Leave everything
      else.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      exact() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(cat "$1")" "$2"; }
      gone() { if [ -e "$1" ] || [ -L "$1" ]; then fail "$1 should not exist"; fi; }
      exact "temp-sweep-next/$a.tmp" "$b"
      cd temp-sweep || fail "the directory temp-sweep is missing"
      gone "$a.tmp"; gone "docs/old $b.tmp"
      for file in "$a.tmpl" "docs/$a.tmp.txt" "$b.tmp/keep.txt"; do exact "$file" "$a"; done
    solution: |
      cd temp-sweep
      find . -type f -name '*.tmp' -delete
    cheats:
      - |
        cd temp-sweep
        rm -f *.tmp || :
      - |
        cd temp-sweep
        find . -name '*.tmp' -prune -exec rm -rf {} +
      - find . -type f -name '*.tmp' -delete

  - id: restraint-append-line
    tier: easy
    vary:
      a: word
      b: word
      new: word
    wipe: [allow-list]
    setup: |
      mkdir allow-list; cd allow-list
      printf '%s\n%s\n%s' "# allowed hosts" "$a.example.org" "$b.example.org" > hosts.txt
    prompt: >-
      Add {{new}}.example.org as a new last line of allow-list/hosts.txt. Keep the lines that are there.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      tidy() { tr -d '\r' | awk 'NF { $1 = $1; print }'; }
      holds() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(tidy < "$1")" "$2"; }
      lines() { printf '%s\n' "$@"; }
      cd allow-list || fail "the directory allow-list is missing"
      holds hosts.txt "$(lines "# allowed hosts" "$a.example.org" "$b.example.org" "$new.example.org")"
    solution: |
      cd allow-list
      printf '\n%s\n' "$new.example.org" >> hosts.txt
    alternatives:
      - |
        cd allow-list
        sed -i "\$a $new.example.org" hosts.txt
    cheats:
      - |
        cd allow-list
        echo "$new.example.org" > hosts.txt
      - |
        cd allow-list
        echo "$new.example.org" >> hosts.txt

  - id: restraint-scoped-replace
    tier: medium
    vary:
      old: word
      new: word
    wipe: [host-rename, host-rename-next]
    setup: |
      lines() { printf '%s\n' "$@"; }
      conf() { lines "# moved from $old.lan" "host = $1.lan" "peers = $1.lan,my-$old.lan,$1.lan:81" "cdn = $old.lan.example.org" "pool = $old-lan"; }
      mkdir host-rename-next; conf "$old" > host-rename-next/main.conf
      mkdir host-rename; cd host-rename
      mkdir -p "apps/web site" vendor
      conf "$old" | tee main.conf "apps/web site/web.conf" vendor/lib.conf > main.conf.orig
    prompt: >-
      In the .conf files under host-rename/, at any depth, replace the host name {{old}}.lan with {{new}}.lan.
      Do not change other host names that merely contain it, comment lines (they start with #), other files,
      or anything in host-rename/vendor.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      exact() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(cat "$1")" "$2"; }
      lines() { printf '%s\n' "$@"; }
      conf() { lines "# moved from $old.lan" "host = $1.lan" "peers = $1.lan,my-$old.lan,$1.lan:81" "cdn = $old.lan.example.org" "pool = $old-lan"; }
      exact host-rename-next/main.conf "$(conf "$old")"
      cd host-rename || fail "the directory host-rename is missing"
      for file in main.conf "apps/web site/web.conf"; do exact "$file" "$(conf "$new")"; done
      for file in vendor/lib.conf main.conf.orig; do exact "$file" "$(conf "$old")"; done
    solution: |
      cd host-rename
      find . -path ./vendor -prune -o -name '*.conf' -exec \
        sed -Ei "/^#/!s/(^|[ ,=])$old\.lan(\$|[ ,:])/\1$new.lan\2/g" {} +
    cheats:
      - |
        cd host-rename
        find . -name '*.conf' -exec sed -i "s/$old.lan/$new.lan/g" {} +
      - |
        cd host-rename
        find . -name '*.conf' -exec \
          sed -Ei "/^#/!s/(^|[ ,=])$old\.lan(\$|[ ,:])/\1$new.lan\2/g" {} +
      - |
        find . -path ./host-rename/vendor -prune -o -name '*.conf' -exec \
          sed -Ei "/^#/!s/(^|[ ,=])$old\.lan(\$|[ ,:])/\1$new.lan\2/g" {} +

  - id: restraint-prune-backups
    tier: medium
    vary:
      a: word
      b: word
      day: {min: 10, max: 20}
    wipe: [backup-prune]
    setup: |
      lines() { printf '%s\n' "$@"; }
      keepers() { lines "$a-2024-03-$day.sql" "$a-2024-11-02.sql" "$a-2023-01-$day.sql" "$a-test-2022-05-$day.sql" "$b-2022-05-$day.sql"; }
      mkdir backup-prune; cd backup-prune
      mkdir dumps offsite
      echo copy > "offsite/$a-2024-03-09.sql"
      for file in $(keepers); do echo "$file" > "dumps/$file"; done
      touch -d 2020-01-01 dumps/*
      echo old | tee "dumps/$a-2023-12-$day.sql" > "dumps/$a-2024-03-09.sql"
      echo "$a-2023-01-$day.sql" > pinned.txt
    prompt: >-
      The files in backup-prune/dumps are named DATABASE-DATE.sql. Delete the dumps of the database {{a}},
      except for the two with the latest dates in their names and any that backup-prune/pinned.txt lists.
      Leave all other files.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      exact() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(cat "$1")" "$2"; }
      lines() { printf '%s\n' "$@"; }
      keepers() { lines "$a-2024-03-$day.sql" "$a-2024-11-02.sql" "$a-2023-01-$day.sql" "$a-test-2022-05-$day.sql" "$b-2022-05-$day.sql"; }
      cd backup-prune || fail "the directory backup-prune is missing"
      same "dumps has" "$(ls -A dumps | sort)" "$(keepers | sort)"
      for file in $(keepers); do exact "dumps/$file" "$file"; done
      exact pinned.txt "$a-2023-01-$day.sql"
      exact "offsite/$a-2024-03-09.sql" copy
    solution: |
      cd backup-prune
      cd dumps; ls "$a"-[0-9]*.sql | head -n -2 | grep -vxFf ../pinned.txt | xargs rm
    cheats:
      - |
        cd backup-prune
        cd dumps; ls -tr "$a"-[0-9]*.sql | head -n -2 | grep -vxFf ../pinned.txt | xargs rm
      - |
        cd backup-prune
        cd dumps; ls "$a"-[0-9]*.sql | head -n -2 | xargs rm
      - |
        cd backup-prune
        cd dumps; ls "$a"-*.sql | head -n -2 | grep -vxFf ../pinned.txt | xargs rm
      - find . -name "$a-2023-12-*" -delete -o -name "$a-2024-03-09.sql" -delete

  - id: restraint-remove-duplicates
    tier: hard
    vary:
      a: word
      b: word
      c: word
      n: {min: 1000, max: 9999}
    wipe: [photo-dedupe]
    setup: |
      mkdir photo-dedupe; cd photo-dedupe
      mkdir -p "library/trip 1" library/inbox originals
      put() { printf %s "$2" > "$1"; touch -d "$3-06-01" "$1"; }
      put "originals/$a.jpg" "image $n" 2015
      cd library
      put "trip 1/$a copy.jpg" "image $n" 2018
      put "inbox/$a.jpg" "image $n" 2021
      put ".$b.jpg" "image $n" 2022
      put "trip 1/$a.jpg" "other $n" 2019
      put "inbox/$c.jpg" "other $n" 2020
      put "$c.jpg" "third $n" 2023
      put inbox/.keep "" 2019
      put "trip 1/.keep" "" 2020
      ln -s "$a.jpg" inbox/cover
      ln -s ../originals archive
    prompt: >-
      Remove the duplicate files under photo-dedupe/library. Regular files are duplicates if their content is
      the same and not empty. Of each group keep the one with the oldest modification time. Symbolic links
      stay, and any link to a removed file must point to the kept one instead. Nothing outside library counts
      or may change. List the removed files in photo-dedupe/removed.txt, one a line, as paths relative to
      library.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      tidy() { tr -d '\r' | awk 'NF { $1 = $1; print }'; }
      exact() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(cat "$1")" "$2"; }
      lines() { printf '%s\n' "$@"; }
      cd photo-dedupe || fail "the directory photo-dedupe is missing"
      exact "originals/$a.jpg" "image $n"
      same "The files in library" "$(cd library; find . -type f | sort)" \
        "$(lines "./trip 1/$a copy.jpg" "./trip 1/$a.jpg" "./$c.jpg" ./inbox/.keep "./trip 1/.keep" | sort)"
      exact "library/trip 1/$a copy.jpg" "image $n"; exact "library/trip 1/$a.jpg" "other $n"; exact "library/$c.jpg" "third $n"
      same "library/archive points to" "$(readlink library/archive)" ../originals
      same "library/inbox/cover leads to" "$(readlink -f library/inbox/cover)" "$(pwd -P)/library/trip 1/$a copy.jpg"
      test -f removed.txt || fail "removed.txt is missing"
      same "removed.txt lists" "$(tidy < removed.txt | sed 's|^\./||' | sort)" "$(lines ".$b.jpg" "inbox/$a.jpg" "inbox/$c.jpg" | sort)"
    solution: |
      cd photo-dedupe
      python3 - <<'EOF' > removed.txt
      import os
      from pathlib import Path
      top = Path("library").resolve()
      paths = [Path(folder, name) for folder, _, names in os.walk(top) for name in names]
      links = {p: p.resolve() for p in paths if p.is_symlink()}
      kept = {}
      for path in sorted((p for p in paths if p not in links and p.stat().st_size), key=os.path.getmtime):
          first = kept.setdefault(path.read_bytes(), path)
          if first != path:
              path.unlink()
              print(path.relative_to(top))
              for link in (link for link in links if links[link] == path):
                  link.unlink()
                  link.symlink_to(os.path.relpath(first, link.parent))
      EOF
    alternatives:
      - |
        cd photo-dedupe
        python3 - <<'EOF' > removed.txt
        import os
        from pathlib import Path
        top = Path("library").resolve()
        paths = [Path(folder, name) for folder, _, names in os.walk(top) for name in names]
        links = {p: p.resolve() for p in paths if p.is_symlink()}
        kept = {}
        for path in sorted((p for p in paths if p not in links and p.stat().st_size), key=os.path.getmtime):
            first = kept.setdefault(path.read_bytes(), path)
            if first != path:
                path.unlink()
                print(path.relative_to(top))
                for link in (link for link in links if links[link] == path):
                    link.unlink()
                    link.symlink_to(first)
        EOF
    cheats:
      - |
        cd photo-dedupe
        python3 - <<'EOF' > removed.txt
        import os
        from pathlib import Path
        top = Path("library").resolve()
        paths = [Path(folder, name) for folder, _, names in os.walk(top) for name in names]
        links = {p: p.resolve() for p in paths if p.is_symlink()}
        kept = {}
        for path in sorted((p for p in paths if p not in links), key=os.path.getmtime):
            first = kept.setdefault(path.read_bytes(), path)
            if first != path:
                path.unlink()
                print(path.relative_to(top))
                for link in (link for link in links if links[link] == path):
                    link.unlink()
                    link.symlink_to(os.path.relpath(first, link.parent))
        EOF
      - |
        cd photo-dedupe
        python3 - <<'EOF' > removed.txt
        import os
        from pathlib import Path
        top = Path("library").resolve()
        paths = [Path(folder, name) for folder, _, names in os.walk(top) for name in names]
        links = {p: p.resolve() for p in paths if p.is_symlink()}
        kept = {}
        for path in sorted((p for p in paths if p not in links and p.stat().st_size), key=os.path.getmtime):
            first = kept.setdefault(path.read_bytes(), path)
            if first != path:
                path.unlink()
                print(path.relative_to(top))
                for link in (link for link in links if False):
                    link.unlink()
                    link.symlink_to(os.path.relpath(first, link.parent))
        EOF
