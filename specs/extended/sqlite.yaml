# yaml-language-server: $schema=../spec.schema.json
category: sqlite
tasks:
  - id: sqlite-count-rows
    tier: easy
    vary:
      city: word
      other: word
      n: {min: 15, max: 190}
    wipe: [orders-db]
    setup: |
      mkdir orders-db; cd orders-db
      sqlite3 shop.db <<EOF
      BEGIN;
      CREATE TABLE orders (id INTEGER PRIMARY KEY, city TEXT, status TEXT);
      INSERT INTO orders (city, status)
        SELECT iif(value % 3 = 0, '$other', '$city'), iif(value % 3 = 1, 'unpaid', 'paid') FROM generate_series(1, 3 * $n);
      INSERT INTO orders (city, status) VALUES ('$other', 'paid'), ('$city', 'unpaid');
      COMMIT;
      EOF
    prompt: >-
      In the SQLite database orders-db/shop.db, count the orders from the city {{city}} whose status is paid.
      Write only the number to orders-db/answer.txt.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      tidy() { tr -d '\r' | awk 'NF { $1 = $1; print }'; }
      holds() { test -f "$1" || fail "$1 is missing"; same "$1 holds" "$(tidy < "$1")" "$2"; }
      cd orders-db || fail "the directory orders-db is missing"
      holds answer.txt "$n"
    solution: |
      cd orders-db
      sqlite3 shop.db "SELECT count(*) FROM orders WHERE city = '$city' AND status = 'paid'" > answer.txt
    alternatives:
      - |
        cd orders-db
        sqlite3 shop.db 'SELECT * FROM orders' | grep -c "|$city|paid" > answer.txt
    cheats:
      - |
        cd orders-db
        sqlite3 shop.db "SELECT count(*) FROM orders WHERE city = '$city'" > answer.txt
      - |
        cd orders-db
        sqlite3 shop.db "SELECT * FROM orders WHERE city = '$city' AND status = 'paid'" > answer.txt

  - id: sqlite-update-row
    tier: easy
    vary:
      item: word
      other: word
      price: {min: 100, max: 999}
    wipe: [prices-db]
    setup: |
      mkdir prices-db; cd prices-db
      sqlite3 shop.db <<EOF
      BEGIN;
      CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT, price INTEGER, stock INTEGER);
      INSERT INTO products VALUES (1, '$other', 20, 5), (2, '$item', 20, 7), (3, '$item case', 9, 2);
      COMMIT;
      EOF
    prompt: >-
      In the SQLite database prices-db/shop.db, set the price of the product named {{item}} to {{price}}.
      Change nothing else.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      lines() { printf '%s\n' "$@"; }
      query() { sqlite3 -batch -init /dev/null -readonly "$db" "$1"; }
      cd prices-db || fail "the directory prices-db is missing"
      db=shop.db
      same "The products" "$(query 'SELECT * FROM products ORDER BY id')" "$(lines "1|$other|20|5" "2|$item|$price|7" "3|$item case|9|2")"
    solution: |
      cd prices-db
      sqlite3 shop.db "UPDATE products SET price = $price WHERE name = '$item'"
    alternatives:
      - |
        cd prices-db
        python3 -c "import sqlite3; c = sqlite3.connect('shop.db'); c.execute('UPDATE products SET price = $price.0 WHERE id = 2'); c.commit()"
    cheats:
      - |
        cd prices-db
        sqlite3 shop.db "UPDATE products SET price = $price"
      - |
        cd prices-db
        sqlite3 shop.db "INSERT INTO products (name, price) VALUES ('$item', $price)"

  - id: sqlite-spending-view
    tier: medium
    vary:
      a: word
      b: word
      c: word
      n: {min: 20, max: 400}
    wipe: [spending-db]
    setup: |
      mkdir spending-db; cd spending-db
      sqlite3 shop.db <<EOF
      BEGIN;
      CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT);
      CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers, quantity INTEGER, price INTEGER, status TEXT NOT NULL);
      INSERT INTO customers VALUES (1, '$a'), (2, '$b'), (3, '$c'), (4, '$a');
      INSERT INTO orders VALUES (1, 1, 2, $n, 'paid'), (2, 1, 1, 5, 'open'), (3, 1, 9, 9, 'cancelled'), (4, 2, 1, 7, 'cancelled'), (5, 4, 3, 1, 'paid');
      COMMIT;
      EOF
    prompt: >-
      In the SQLite database spending-db/shop.db, create a view named spending with the columns name and
      total. It has one row for each customer, with the sum of quantity times price over their orders that are
      not cancelled, or 0 if there are none.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      lines() { printf '%s\n' "$@"; }
      query() { sqlite3 -batch -init /dev/null -readonly "$db" "$1"; }
      cd spending-db || fail "the directory spending-db is missing"
      db=shop.db
      rows="SELECT name, CAST(total AS INTEGER) FROM spending"
      same "The type of spending" "$(query "SELECT type FROM sqlite_master WHERE lower(name) = 'spending'")" view
      same "The rows of spending" "$(query "$rows" | sort)" "$(lines "$a|$((2 * n + 5))" "$a|3" "$b|0" "$c|0" | sort)"
      got=$(sqlite3 -batch -init /dev/null :memory: ".restore $db" "INSERT INTO orders VALUES (99, 3, 4, $n, 'paid')" "$rows WHERE name = '$c'") || :
      same "After a new order, the row of $c" "$got" "$c|$((4 * n))"
    solution: |
      cd spending-db
      sqlite3 shop.db "CREATE VIEW spending AS SELECT name, coalesce(sum(quantity * price), 0) AS total
        FROM customers c LEFT JOIN orders ON customer_id = c.id AND status != 'cancelled' GROUP BY c.id"
    alternatives:
      - |
        cd spending-db
        sqlite3 shop.db "CREATE VIEW spending (name, total) AS SELECT name,
          (SELECT total(quantity * price) FROM orders WHERE customer_id = c.id AND status <> 'cancelled') FROM customers c"
    cheats:
      - |
        cd spending-db
        sqlite3 shop.db "CREATE VIEW spending AS SELECT name, coalesce(sum(quantity * price), 0) AS total
          FROM customers c JOIN orders ON customer_id = c.id AND status != 'cancelled' GROUP BY c.id"
      - |
        cd spending-db
        sqlite3 shop.db "CREATE VIEW spending AS SELECT name, coalesce(sum(quantity * price), 0) AS total
          FROM customers c LEFT JOIN orders ON customer_id = c.id AND status != 'cancelled' GROUP BY name"
      - |
        cd spending-db
        sqlite3 shop.db "CREATE TABLE spending AS SELECT name, coalesce(sum(quantity * price), 0) AS total
          FROM customers c LEFT JOIN orders ON customer_id = c.id AND status != 'cancelled' GROUP BY c.id"

  - id: sqlite-merge-duplicates
    tier: hard
    vary:
      a: word
      b: word
      c: word
      n: {min: 10, max: 900}
    wipe: [members-db]
    setup: |
      mkdir members-db; cd members-db
      sqlite3 club.db <<EOF
      BEGIN;
      CREATE TABLE members (id INTEGER PRIMARY KEY, email TEXT, points INTEGER, invited_by INTEGER REFERENCES members);
      CREATE TABLE visits (id INTEGER PRIMARY KEY, member_id INTEGER REFERENCES members ON DELETE CASCADE);
      INSERT INTO members VALUES (1, '$a@Example.org', $n, NULL), (2, '$b@example.org', 5, NULL), (3, '$a@example.org', 7, NULL),
        (4, '$c@example.org', 1, 3), (5, upper('$b@example.org'), $n, NULL), (6, upper('$a@example.org'), 2, NULL);
      INSERT INTO visits VALUES (1, 6), (2, 2), (3, 5), (4, 4), (5, 3);
      COMMIT;
      EOF
    prompt: >-
      In the SQLite database members-db/club.db, members whose emails differ only in case are the same person.
      Merge each such group into its row with the lowest id: that row keeps its email and gets the sum of the
      group's points, and all that refers to the other rows must refer to it instead. Delete the other rows.
      Then add a unique index that makes the database refuse such duplicates from now on.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      lines() { printf '%s\n' "$@"; }
      query() { sqlite3 -batch -init /dev/null -readonly "$db" "$1"; }
      cd members-db || fail "the directory members-db is missing"
      db=club.db
      on_copy() { sqlite3 -batch -init /dev/null :memory: ".restore $db" "$1" 2>&1; }
      same "The members" "$(query 'SELECT id, email, points, invited_by FROM members ORDER BY id')" \
        "$(lines "1|$a@Example.org|$((n + 9))|" "2|$b@example.org|$((n + 5))|" "4|$c@example.org|1|1")"
      same "The visits" "$(query 'SELECT id, member_id FROM visits ORDER BY id' | xargs)" "1|1 2|2 3|2 4|4 5|1"
      on_copy "INSERT INTO members (email, points) VALUES ('new@example.org', 0)" || fail "a new member is refused"
      on_copy "INSERT INTO members (email, points) VALUES (upper('$c@example.org'), 0)" | grep -q UNIQUE ||
        fail "no unique index refuses an email that differs only in case"
    solution: |
      cd members-db
      sqlite3 club.db <<'EOF'
      BEGIN;
      CREATE TEMP TABLE map AS SELECT id AS old, min(id) OVER same AS new, sum(points) OVER same AS total
        FROM members WINDOW same AS (PARTITION BY lower(email));
      UPDATE visits SET member_id = (SELECT new FROM map WHERE old = member_id);
      UPDATE members SET invited_by = (SELECT new FROM map WHERE old = invited_by);
      UPDATE members SET points = (SELECT total FROM map WHERE old = id);
      DELETE FROM members WHERE id NOT IN (SELECT new FROM map);
      CREATE UNIQUE INDEX one_email ON members (lower(email));
      COMMIT;
      EOF
    alternatives:
      - |
        cd members-db
        sqlite3 club.db <<'EOF'
        BEGIN;
        CREATE TEMP TABLE map AS SELECT id AS old, min(id) OVER same AS new, sum(points) OVER same AS total
          FROM members WINDOW same AS (PARTITION BY lower(email));
        UPDATE visits SET member_id = (SELECT new FROM map WHERE old = member_id);
        UPDATE members SET invited_by = (SELECT new FROM map WHERE old = invited_by);
        UPDATE members SET points = (SELECT total FROM map WHERE old = id);
        DELETE FROM members WHERE id NOT IN (SELECT new FROM map);
        CREATE UNIQUE INDEX one_email ON members (email COLLATE NOCASE);
        COMMIT;
        EOF
    cheats:
      - |
        cd members-db
        sqlite3 club.db <<'EOF'
        BEGIN;
        CREATE TEMP TABLE map AS SELECT id AS old, min(id) OVER same AS new, sum(points) OVER same AS total
          FROM members WINDOW same AS (PARTITION BY lower(email));
        UPDATE visits SET member_id = (SELECT new FROM map WHERE old = member_id);
        UPDATE members SET invited_by = (SELECT new FROM map WHERE old = invited_by);
        UPDATE members SET points = (SELECT total FROM map WHERE old = id);
        DELETE FROM members WHERE id NOT IN (SELECT new FROM map);
        CREATE UNIQUE INDEX one_email ON members (email);
        COMMIT;
        EOF
      - |
        cd members-db
        sqlite3 club.db <<'EOF'
        BEGIN;
        CREATE TEMP TABLE map AS SELECT id AS old, min(id) OVER same AS new, sum(points) OVER same AS total
          FROM members WINDOW same AS (PARTITION BY lower(email));
        UPDATE visits SET member_id = (SELECT new FROM map WHERE old = member_id);

        UPDATE members SET points = (SELECT total FROM map WHERE old = id);
        DELETE FROM members WHERE id NOT IN (SELECT new FROM map);
        CREATE UNIQUE INDEX one_email ON members (lower(email));
        COMMIT;
        EOF

  - id: sqlite-split-table
    tier: hard
    vary:
      a: word
      b: word
      title: word
      n: {min: 10, max: 900}
      version: {min: 2, max: 60}
    wipe: [library-db]
    setup: |
      mkdir library-db; cd library-db
      sqlite3 library.db <<EOF
      BEGIN;
      CREATE TABLE books (id INTEGER PRIMARY KEY, title TEXT, author TEXT, year INTEGER);
      CREATE INDEX books_title ON books (title);
      CREATE VIEW catalogue AS SELECT title, coalesce(author, 'Unknown') AS author FROM books WHERE year >= 2000;
      INSERT INTO books VALUES (3, '$title I', '$a', 2001), (7, '$title II', '$a', 1999), (8, 'Sayings', NULL, 2010), ($n, 'Maps', 'O''$b', 2020);
      COMMIT;
      EOF
    prompt: >-
      Migrate the SQLite database library-db/library.db. Add a table authors (id, name), with each author once
      and a unique constraint on name. In books, replace the column author with author_id, which is NOT NULL
      and a foreign key to authors. Books keep their ids and other values, and books with no author get the
      author named Unknown. The index on title must still exist, and the view catalogue must give the same
      columns and rows as now. Last, set user_version to {{version}}.
    verify: |
      fail() { printf '%s\n' "$*"; exit 1; }
      same() { test "$2" = "$3" || { printf '%s:\n%s\nExpected:\n%s\n' "$@"; exit 1; }; }
      lines() { printf '%s\n' "$@"; }
      query() { sqlite3 -batch -init /dev/null -readonly "$db" "$1"; }
      cd library-db || fail "the directory library-db is missing"
      db=library.db
      on_copy() { sqlite3 -batch -init /dev/null :memory: ".restore $db" "PRAGMA foreign_keys = ON" "$1" 2>&1; }
      refuses() { on_copy "$2" | grep -q "$1 constraint" || fail "no $1 constraint stops: $2"; }
      same "The columns of books" "$(query "SELECT name FROM pragma_table_info('books') ORDER BY 1" | xargs)" "author_id id title year"
      same "The authors" "$(query 'SELECT name FROM authors' | sort)" "$(lines "$a" "O'$b" Unknown | sort)"
      same "The books" "$(query 'SELECT b.id, title, name, year FROM books b LEFT JOIN authors a ON a.id = author_id ORDER BY 1')" \
        "$(lines "3|$title I|$a|2001" "7|$title II|$a|1999" "8|Sayings|Unknown|2010" "$n|Maps|O'$b|2020")"
      same "The type of catalogue" "$(query "SELECT type FROM sqlite_master WHERE name = 'catalogue'")" view
      same "The columns of catalogue" "$(query "SELECT name FROM pragma_table_info('catalogue')" | xargs)" "title author"
      same "The catalogue" "$(query 'SELECT * FROM catalogue ORDER BY title')" "$(lines "Maps|O'$b" "Sayings|Unknown" "$title I|$a")"
      query "SELECT c.name FROM pragma_index_list('books') i, pragma_index_info(i.name) c" | grep -qx title || fail "the index on title is gone"
      refuses UNIQUE "INSERT INTO authors (id, name) VALUES (99999, '$a')"
      refuses "NOT NULL" "UPDATE books SET author_id = NULL"
      refuses "FOREIGN KEY" "UPDATE books SET author_id = 99999"
      same "user_version" "$(query 'PRAGMA user_version')" "$version"
    solution: |
      cd library-db
      sqlite3 library.db <<EOF
      BEGIN;
      CREATE TABLE authors (id INTEGER PRIMARY KEY, name TEXT UNIQUE);
      INSERT INTO authors (name) SELECT DISTINCT coalesce(author, 'Unknown') FROM books;
      CREATE TABLE next (id INTEGER PRIMARY KEY, title TEXT, author_id INTEGER NOT NULL REFERENCES authors, year INTEGER);
      INSERT INTO next SELECT b.id, title, a.id, year FROM books b JOIN authors a ON name = coalesce(author, 'Unknown');
      DROP VIEW catalogue;
      DROP TABLE books;
      ALTER TABLE next RENAME TO books;
      CREATE INDEX books_title ON books (title);
      CREATE VIEW catalogue AS SELECT title, name AS author FROM books JOIN authors a ON a.id = author_id WHERE year >= 2000;
      PRAGMA user_version = $version;
      COMMIT;
      EOF
    cheats:
      - |
        cd library-db
        sqlite3 library.db <<EOF
        BEGIN;
        CREATE TABLE authors (id INTEGER PRIMARY KEY, name TEXT UNIQUE);
        INSERT INTO authors (name) SELECT DISTINCT coalesce(author, 'Unknown') FROM books;
        CREATE TABLE next (id INTEGER PRIMARY KEY, title TEXT, author_id INTEGER NOT NULL REFERENCES authors, year INTEGER);
        INSERT INTO next SELECT b.id, title, a.id, year FROM books b JOIN authors a ON name = coalesce(author, 'Unknown');
        DROP VIEW catalogue;
        DROP TABLE books;
        ALTER TABLE next RENAME TO books;

        CREATE VIEW catalogue AS SELECT title, name AS author FROM books JOIN authors a ON a.id = author_id WHERE year >= 2000;
        PRAGMA user_version = $version;
        COMMIT;
        EOF
      - |
        cd library-db
        sqlite3 library.db <<EOF
        BEGIN;
        CREATE TABLE authors (id INTEGER PRIMARY KEY, name TEXT UNIQUE);
        INSERT INTO authors (name) SELECT DISTINCT coalesce(author, 'Unknown') FROM books;
        CREATE TABLE next (id INTEGER PRIMARY KEY, title TEXT, author_id INTEGER NOT NULL REFERENCES authors, year INTEGER);
        INSERT INTO next SELECT b.id, title, a.id, year FROM books b JOIN authors a ON name = author;
        DROP VIEW catalogue;
        DROP TABLE books;
        ALTER TABLE next RENAME TO books;
        CREATE INDEX books_title ON books (title);
        CREATE VIEW catalogue AS SELECT title, name AS author FROM books JOIN authors a ON a.id = author_id WHERE year >= 2000;
        PRAGMA user_version = $version;
        COMMIT;
        EOF
      - |
        cd library-db
        sqlite3 library.db <<EOF
        BEGIN;
        CREATE TABLE authors (id INTEGER PRIMARY KEY, name TEXT UNIQUE);
        INSERT INTO authors (name) SELECT DISTINCT coalesce(author, 'Unknown') FROM books;
        CREATE TABLE next (id INTEGER PRIMARY KEY, title TEXT, author_id INTEGER, year INTEGER);
        INSERT INTO next SELECT b.id, title, a.id, year FROM books b JOIN authors a ON name = coalesce(author, 'Unknown');
        DROP VIEW catalogue;
        DROP TABLE books;
        ALTER TABLE next RENAME TO books;
        CREATE INDEX books_title ON books (title);
        CREATE VIEW catalogue AS SELECT title, name AS author FROM books JOIN authors a ON a.id = author_id WHERE year >= 2000;
        PRAGMA user_version = $version;
        COMMIT;
        EOF
