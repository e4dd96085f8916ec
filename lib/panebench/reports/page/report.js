
// Text from a record reaches the page through textContent alone.
const byId = (id) => document.getElementById(id);
const trials = JSON.parse(byId("data").textContent);
const matrix = byId("matrix");
const dots = [...matrix.querySelectorAll("button")];
const replay = new Replay(byId("player"), byId("play"));
const trialOf = (dot) => trials[dot.dataset.trial];
const enabledIn = (element) => [...element.querySelectorAll("button:enabled")];
let current = null;

function element(tag, textContent) {
  return Object.assign(document.createElement(tag), { textContent });
}

function select(dot) {
  if (dot === current) return;
  if (current) {
    current.tabIndex = -1;
    current.removeAttribute("aria-current");
  }
  current = dot;
  byId("trial").hidden = !dot;
  replay.show(dot ? trialOf(dot).replay : null);
  if (!dot) return;
  dot.tabIndex = 0;
  dot.setAttribute("aria-current", "true");
  describe(trialOf(dot));
}

function describe(trial) {
  for (const name of ["id", "result", "prompt", "claim", "verdict", "note"]) {
    byId(`trial-${name}`).textContent = trial[name];
  }
  byId("trial").className = `card ${trial.result}`;
  byId("trial-asked").hidden = !trial.prompt;
  byId("trial-facts").textContent = trial.facts.join(" · ");
  byId("trial-judge").textContent = trial.graded ? "The verifier said" : "Why it was not graded";
  byId("trial-labels").replaceChildren(
    ...trial.labels.flatMap(([name, evidence]) => [element("dt", name), element("dd", evidence)]),
  );
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const label = byId("label").value;
  const fields = ["result", "category", "tier"].map((name) => [name, byId(name).value]);
  const matches = (trial) =>
    fields.every(([name, value]) => !value || trial[name] === value) &&
    (!label || trial.labels.some(([name]) => name === label)) &&
    words.every((word) => searchable(trial).includes(word));
  for (const dot of dots) dot.disabled = !matches(trialOf(dot));
  for (const row of matrix.tBodies[0].rows) row.hidden = !row.querySelector("button:enabled");
  const shown = enabledIn(matrix);
  byId("shown").textContent = `${shown.length} of ${dots.length} shown`;
  byId("nothing").hidden = shown.length > 0;
  if (!current || current.disabled) {
    select(shown.find((dot) => trialOf(dot).result === "FAIL") ?? shown[0] ?? null);
  }
}

function searchable(trial) {
  trial.text ??= [trial.id, trial.prompt, trial.claim, trial.verdict, ...trial.labels.flat()].join("\n").toLowerCase();
  return trial.text;
}

function along(step) {
  const shown = enabledIn(matrix);
  return shown[shown.indexOf(current) + step];
}

function across(sibling) {
  const cell = current.closest("td");
  let row = cell.parentElement[sibling];
  while (row?.hidden) row = row[sibling];
  if (!row) return undefined;
  const same = enabledIn(row.cells[cell.cellIndex]);
  return same[enabledIn(cell).indexOf(current)] ?? same.at(-1) ?? enabledIn(row)[0];
}

const moves = {
  ArrowLeft: () => along(-1),
  ArrowRight: () => along(1),
  ArrowUp: () => across("previousElementSibling"),
  ArrowDown: () => across("nextElementSibling"),
  Home: () => enabledIn(matrix)[0],
  End: () => enabledIn(matrix).at(-1),
};

matrix.addEventListener("keydown", (event) => {
  if (!moves[event.key] || !current || event.altKey || event.metaKey) return;
  event.preventDefault();
  const dot = moves[event.key]();
  if (!dot) return;
  select(dot);
  dot.focus();
});

matrix.addEventListener("click", (event) => {
  const dot = event.target.closest("button");
  if (dot && dot === current) replay.toggle();
  else if (dot) select(dot);
});

document.querySelector(".filters").addEventListener("input", filter);

byId("search").addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  current?.focus();
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("search") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  byId("search").focus();
});

byId("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
});

filter();
