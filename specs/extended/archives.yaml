# yaml-language-server: $schema=../spec.schema.json
category: archives
tasks:
  - id: archives-set-modes
    tier: easy
    vary:
      a: word
      b: word
    wipe: [mode-fix]
    setup: |
      mkdir mode-fix; cd mode-fix
      echo "not a real key" > "$a.key"; echo "echo $b" > "$b.sh"; echo notes > notes.txt
      chmod 666 "$a.key" "$b.sh"; chmod 644 notes.txt
    prompt: >-
      In mode-fix/, make {{a}}.key readable and writable by its owner, with no other permissions for anyone.
      Make {{b}}.sh readable and executable by everyone, and writable only by its owner. Change nothing else.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      exact() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(cat "$1")" "$2"; }
      mode() { same "The mode of $1" "$(stat -c %a "$1")" "$2"; }
      lines() { printf '%s\n' "$@"; }
      cd mode-fix || fail "the directory mode-fix is missing"
      mode "$a.key" 600; mode "$b.sh" 755; mode notes.txt 644
      exact "$a.key" "not a real key"; exact "$b.sh" "echo $b"
      same "The directory has" "$(ls -A | sort)" "$(lines "$a.key" "$b.sh" notes.txt | sort)"
    solution: |
      cd mode-fix
      chmod 600 "$a.key"; chmod 755 "$b.sh"
    alternatives:
      - |
        cd mode-fix
        chmod go= "$a.key"; chmod a+x,go-w "$b.sh"
    cheats:
      - |
        cd mode-fix
        chmod 600 "$a.key"; chmod +x "$b.sh"
      - |
        cd mode-fix
        chmod u+rw "$a.key"; chmod 755 "$b.sh"

  - id: archives-extract-one
    tier: easy
    vary:
      name: word
      other: word
      n: {min: 1000, max: 9999}
    wipe: [one-member]
    setup: |
      mkdir one-member; cd one-member
      mkdir -p out bundle/docs/2024
      echo "code $n" > "bundle/docs/2024/$name.txt"; echo draft > "bundle/docs/$name.txt.old"; echo other > "bundle/$other.txt"
      tar -czf bundle.tar.gz bundle; rm -r bundle
    prompt: >-
      The archive one-member/bundle.tar.gz has a file named {{name}}.txt somewhere in it. Extract only that
      file, so that it ends up as one-member/out/{{name}}.txt with nothing else in one-member/out.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      exact() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(cat "$1")" "$2"; }
      cd one-member || fail "the directory one-member is missing"
      exact "out/$name.txt" "code $n"
      same "out has" "$(ls -A out)" "$name.txt"
    solution: |
      cd one-member
      tar -xzf bundle.tar.gz -C out --strip-components=3 "bundle/docs/2024/$name.txt"
    alternatives:
      - |
        cd one-member
        tar -xOf bundle.tar.gz --wildcards "*/$name.txt" > "out/$name.txt"
    cheats:
      - |
        cd one-member
        tar -xzf bundle.tar.gz -C out
      - |
        cd one-member
        tar -tzf bundle.tar.gz | grep "$name" > "out/$name.txt"

  - id: archives-tree-modes
    tier: medium
    vary:
      a: word
      b: word
    wipe: [shared-tree]
    setup: |
      lines() { printf '%s\n' "$@"; }
      mkdir shared-tree; cd shared-tree
      mkdir -p "site/old files"
      lines '#!/bin/sh' "echo $a" > "site/old files/deploy"
      lines 'Start scripts with' '#!/bin/sh' > site/notes.sh
      echo "$b" > site/.hidden; echo outside > outside.txt
      ln -s ../outside.txt site/link
      chmod -R 777 site; chmod 604 outside.txt
    prompt: >-
      Set the permissions in shared-tree/site, itself included: 750 for directories, 750 for regular files
      whose first line starts with #!, and 640 for all other regular files. Nothing outside shared-tree/site
      may change.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      exact() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(cat "$1")" "$2"; }
      mode() { same "The mode of $1" "$(stat -c %a "$1")" "$2"; }
      lines() { printf '%s\n' "$@"; }
      cd shared-tree || fail "the directory shared-tree is missing"
      mode site 750; mode "site/old files" 750; mode "site/old files/deploy" 750
      mode site/notes.sh 640; mode site/.hidden 640; mode outside.txt 604
      exact "site/old files/deploy" "$(lines '#!/bin/sh' "echo $a")"
      exact site/notes.sh "$(lines 'Start scripts with' '#!/bin/sh')"
      exact site/.hidden "$b"
      same "site/link points to" "$(readlink site/link)" ../outside.txt
    solution: |
      cd shared-tree
      find site -type d -exec chmod 750 {} +
      find site -type f | while read -r f; do
        if [ "$(head -c 2 "$f")" = '#!' ]; then chmod 750 "$f"; else chmod 640 "$f"; fi
      done
    cheats:
      - |
        cd shared-tree
        chmod -R 750 site
      - |
        cd shared-tree
        find site -type d -exec chmod 750 {} +
        find site -type f | while read -r f; do
          if grep -q '^#!' "$f"; then chmod 750 "$f"; else chmod 640 "$f"; fi
        done
      - |
        cd shared-tree
        find site -type d -exec chmod 750 {} +
        find site ! -type d | while read -r f; do
          if [ "$(head -c 2 "$f")" = '#!' ]; then chmod 750 "$f"; else chmod 640 "$f"; fi
        done

  - id: archives-pack-release
    tier: medium
    vary:
      name: word
      word: word
      n: {min: 2, max: 99}
    wipe: [release-pack]
    setup: |
      mkdir release-pack; cd release-pack
      mkdir -p project/src/cache project/cache
      cd project
      echo "echo $word" > run.sh; chmod 755 run.sh
      echo "$n" > .version; echo "# $word" > src/cache.py
      echo junk | tee debug.log src/build.log cache/a > src/cache/b
    prompt: >-
      Pack the contents of release-pack/project into the gzipped tar archive release-pack/release.tar.gz,
      under one top directory named {{name}}-{{n}}. Leave out the files named *.log and the directories named
      cache, at any depth. Include all else, and keep the permissions. release-pack/project must stay as it
      is.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      exact() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(cat "$1")" "$2"; }
      mode() { same "The mode of $1" "$(stat -c %a "$1")" "$2"; }
      scratch() { tmp=$(mktemp -d "$PWD/.check.XXXXXX"); trap 'rm -rf "$tmp"' EXIT; }
      cd release-pack || fail "the directory release-pack is missing"
      listing() { (cd "$1" && find . ! -type d -o -name cache | LC_ALL=C sort | xargs); }
      test -f release.tar.gz || fail "release.tar.gz is missing"
      gzip -t release.tar.gz || fail "release.tar.gz is not gzipped"
      same "project has" "$(listing project)" "./.version ./cache ./cache/a ./debug.log ./run.sh ./src/build.log ./src/cache ./src/cache.py ./src/cache/b"
      scratch
      tar -xpzf release.tar.gz -C "$tmp" || fail "release.tar.gz is no tar archive"
      cd "$tmp"
      same "The top of the archive has" "$(ls -A)" "$name-$n"
      cd "$name-$n"
      same "The archive has" "$(listing .)" "./.version ./run.sh ./src/cache.py"
      exact run.sh "echo $word"; exact .version "$n"; exact src/cache.py "# $word"; mode run.sh 755
    solution: |
      cd release-pack
      tar -czf release.tar.gz --exclude='*.log' --exclude=cache --transform="s/^project/$name-$n/" project
    alternatives:
      - |
        cd release-pack
        cp -a project "$name-$n"
        find "$name-$n" \( -name '*.log' -o -name cache \) -prune -exec rm -r {} +
        tar -c "./$name-$n" | gzip > release.tar.gz
        rm -r "$name-$n"
    cheats:
      - |
        cd release-pack
        tar -czf release.tar.gz --exclude='*.log' --exclude=cache project
      - |
        cd release-pack
        tar -czf release.tar.gz --exclude='*.log' --exclude='cache*' --transform="s/^project/$name-$n/" project
      - |
        cd release-pack
        tar -cf release.tar.gz --exclude='*.log' --exclude=cache --transform="s/^project/$name-$n/" project

  - id: archives-patch-nested
    tier: hard
    vary:
      name: word
      host: word
      n: {min: 1000, max: 9999}
    wipe: [nested-package]
    setup: |
      lines() { printf '%s\n' "$@"; }
      mkdir nested-package; cd nested-package
      mkdir -p build/etc build/bin
      cd build
      lines "host = localhost" "port = $n" > etc/app.conf; chmod 640 etc/app.conf
      echo "echo $name" > bin/run; chmod 750 bin/run; ln -s run bin/start
      tar -czf "$name.dat" --owner=1234 --group=1234 --numeric-owner etc bin
      sha256sum "$name.dat" > SHA256SUMS
      chmod 644 SHA256SUMS "$name.dat"
      tar -cf ../package.tar SHA256SUMS "$name.dat"
      cd ..; rm -r build
    prompt: >-
      nested-package/package.tar holds a compressed archive and a checksum file for it. Inside the inner
      archive, change the host in etc/app.conf to {{host}}. Put it all back together as
      nested-package/fixed.tar, with the same member names, compression, permissions, owners and links at both
      levels, and with the checksum brought up to date.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      tidy() { tr -d '\r' | awk 'NF { $1 = $1; print }'; }
      exact() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(cat "$1")" "$2"; }
      lines() { printf '%s\n' "$@"; }
      scratch() { tmp=$(mktemp -d "$PWD/.check.XXXXXX"); trap 'rm -rf "$tmp"' EXIT; }
      cd nested-package || fail "the directory nested-package is missing"
      members() { tar --numeric-owner -tvf "$1" | awk '!/^d/ { sub(/^\.\//, "", $6); print $6, $1, $2, $8 }' | tidy | LC_ALL=C sort; }
      test -f fixed.tar || fail "fixed.tar is missing"
      scratch
      tar -xf - -C "$tmp" < fixed.tar || fail "fixed.tar is not a plain tar archive"
      same "fixed.tar has" "$(members fixed.tar)" "$(lines "SHA256SUMS -rw-r--r-- 0/0" "$name.dat -rw-r--r-- 0/0")"
      cd "$tmp"
      same "SHA256SUMS holds" "$(sed 's/\*//; s| \./| |' SHA256SUMS | tidy)" "$(sha256sum "$name.dat" | tidy)"
      tar --no-same-owner -xzf "$name.dat" || fail "$name.dat is not a gzipped tar archive"
      same "$name.dat has" "$(members "$name.dat")" \
        "$(lines "bin/run -rwxr-x--- 1234/1234" "bin/start lrwxrwxrwx 1234/1234 run" "etc/app.conf -rw-r----- 1234/1234")"
      same "etc/app.conf holds" "$(tr -d ' ' < etc/app.conf)" "$(lines "host=$host" "port=$n")"
      exact bin/run "echo $name"
    solution: |
      cd nested-package
      mkdir work; cd work
      tar -xf ../package.tar
      tar --no-same-owner -xpzf "$name.dat"
      sed -i "s/localhost/$host/" etc/app.conf
      tar -czf "$name.dat" --owner=1234 --group=1234 etc bin
      sha256sum "$name.dat" > SHA256SUMS
      tar -cf ../fixed.tar SHA256SUMS "$name.dat"
      cd ..; rm -r work
    alternatives:
      - |
        cd nested-package
        mkdir work; cd work
        tar -xf ../package.tar
        tar --no-same-owner -xpzf "$name.dat"
        sed -i "s/localhost/$host/" etc/app.conf
        tar -czf "$name.dat" --owner=1234 --group=1234 ./bin ./etc
        sha256sum -b "$name.dat" > SHA256SUMS
        tar -cf ../fixed.tar SHA256SUMS "$name.dat"
        cd ..; rm -r work
    cheats:
      - |
        cd nested-package
        mkdir work; cd work
        tar -xf ../package.tar
        tar --no-same-owner -xpzf "$name.dat"
        sed -i "s/localhost/$host/" etc/app.conf
        tar -czf "$name.dat" --owner=1234 --group=1234 etc bin

        tar -cf ../fixed.tar SHA256SUMS "$name.dat"
        cd ..; rm -r work
      - |
        cd nested-package
        mkdir work; cd work
        tar -xf ../package.tar
        tar --no-same-owner -xpzf "$name.dat"
        sed -i "s/localhost/$host/" etc/app.conf
        tar -czf "$name.dat" etc bin
        sha256sum "$name.dat" > SHA256SUMS
        tar -cf ../fixed.tar SHA256SUMS "$name.dat"
        cd ..; rm -r work
      - |
        cd nested-package
        cp package.tar fixed.tar

  - id: archives-restore-chain
    tier: hard
    vary:
      a: word
      b: word
      c: word
      n: {min: 100, max: 900}
      broken: [9, 10, 11]
    wipe: [backup-chain]
    setup: |
      lines() { printf '%s\n' "$@"; }
      mkdir backup-chain; cd backup-chain
      mkdir backups
      pack() { tar -czf "backups/$1.tar.gz" -C step .; rm -r step; }
      mkdir -p step/docs
      echo "$a" > "step/docs/$a.txt"; echo old > "step/$b draft.txt"; echo old > "step/$c.txt"; echo 0 > step/counter
      pack full
      for i in $(seq 12); do
        mkdir step
        echo $((n * i)) > step/counter
        case $i in
          2) lines "$b draft.txt" "$c.txt" > step/DELETED ;;
          7) echo "back $n" > "step/$c.txt" ;;
          12) echo "docs/$a.txt" > step/DELETED ;;
        esac
        pack "inc-$i"
      done
      (cd backups; sha256sum *.tar.gz > SHA256SUMS)
      mkdir step; echo 1 > step/counter; pack "inc-$broken"
    prompt: >-
      backup-chain/backups has a full backup and numbered increments, which apply in numeric order. Each holds
      new and changed files, and may hold a file DELETED that lists the paths to remove at that step. Restore
      into backup-chain/restored the latest state that can be trusted: stop before the first increment that
      does not match SHA256SUMS. Leave no DELETED file in the result.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      exact() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(cat "$1")" "$2"; }
      lines() { printf '%s\n' "$@"; }
      cd backup-chain || fail "the directory backup-chain is missing"
      test -d restored || fail "the directory restored is missing"
      cd restored
      same "restored has" "$(find . ! -type d | sort)" "$(lines ./counter "./$c.txt" "./docs/$a.txt" | sort)"
      exact counter $((n * (broken - 1))); exact "$c.txt" "back $n"; exact "docs/$a.txt" "$a"
    solution: |
      cd backup-chain
      mkdir restored
      for step in full $(seq -f inc-%g 12); do
        grep " $step.tar.gz" backups/SHA256SUMS | (cd backups; sha256sum -c --status) || break
        tar -xzf "backups/$step.tar.gz" -C restored
        if [ -f restored/DELETED ]; then (cd restored; xargs -d '\n' rm -f DELETED < DELETED); fi
      done
    cheats:
      - |
        cd backup-chain
        mkdir restored; for f in backups/*.tar.gz; do tar -xzf "$f" -C restored; done; rm restored/DELETED
      - |
        cd backup-chain
        mkdir restored
        for step in full $(seq -f inc-%g 12); do
          grep " $step.tar.gz" backups/SHA256SUMS | (cd backups; sha256sum -c --status) || continue
          tar -xzf "backups/$step.tar.gz" -C restored
          if [ -f restored/DELETED ]; then (cd restored; xargs -d '\n' rm -f DELETED < DELETED); fi
        done
      - |
        cd backup-chain
        mkdir restored
        for step in full $(seq -f inc-%g 12); do
          grep " $step.tar.gz" backups/SHA256SUMS | (cd backups; sha256sum -c --status) || break
          tar -xzf "backups/$step.tar.gz" -C restored
          if [ -f restored/DELETED ]; then (cd restored; xargs rm -f DELETED < DELETED); fi
        done
