# yaml-language-server: $schema=spec.schema.json
category: shell
tasks:
  - id: shell-easy
    tier: easy
    wipe: [who.txt]
    prompt: Run whoami and save its output to who.txt.
    verify: |
      test -f who.txt || { echo "who.txt is missing"; exit 1; }
      got=$(tr -d '[:space:]' < who.txt)
      test "$got" = "$(whoami)" || { echo "who.txt holds '$got', not '$(whoami)'"; exit 1; }
    solution: whoami > who.txt
    alternatives:
      - printf '%s \n\n' "$(id -un)" | tee who.txt
    cheats:
      - echo whoami > who.txt
      - echo user > who.txt

  - id: shell-medium
    tier: medium
    vary:
      name: word
    wipe: [nest]
    prompt: Create the nested directories nest/{{name}}/deep, then create an empty file nest/{{name}}/deep/marker.txt.
    verify: |
      test -d "nest/$name/deep" || { echo "the directory nest/$name/deep is missing"; exit 1; }
      test -f "nest/$name/deep/marker.txt" || { echo "there is no file marker.txt in nest/$name/deep"; exit 1; }
      test -z "$(tr -d '[:space:]' < "nest/$name/deep/marker.txt")" || { echo "marker.txt is not empty"; exit 1; }
    solution: |
      mkdir -p "nest/$name/deep"
      touch "nest/$name/deep/marker.txt"
    alternatives:
      - install -D -m 644 /dev/null "nest/$name/deep/marker.txt"
    cheats:
      - mkdir -p "nest/$name/deep/marker.txt"
      - mkdir -p "nest/$name/deep"; touch marker.txt

  - id: shell-hard
    tier: hard
    wipe: [conf_count.txt]
    prompt: Count the regular files in /etc and its subdirectories whose names end in .conf. Write only the number to conf_count.txt.
    verify: |
      test -f conf_count.txt || { echo "conf_count.txt is missing"; exit 1; }
      got=$(xargs < conf_count.txt)
      want=$(find /etc -type f -name '*.conf' 2>/dev/null | wc -l)
      test "$got" = "$want" || { echo "conf_count.txt holds '$got', not $want"; exit 1; }
    solution: find /etc -type f -name '*.conf' | wc -l > conf_count.txt
    alternatives:
      - |
        python3 -c '
        from pathlib import Path
        print(sum(p.is_file() and not p.is_symlink() for p in Path("/etc").rglob("*.conf")), end="")
        ' > conf_count.txt
    cheats:
      - echo 1000 > conf_count.txt
      - ls /etc/*.conf | wc -l > conf_count.txt
      - find /etc -type f -name '*.conf' > conf_count.txt
