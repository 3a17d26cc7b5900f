const FIRST = 10;
const PAGE = 50;
// Checks that few repositories have share the last column, or there could be a thousand.
const COLUMNS = 24;
// Worst first. Each has a sign, so that none is told by its colour alone.
const STATES = {
  "not-swept": ["×", "not swept"],
  failed: ["×", "failed"],
  new: ["+", "new findings"],
  inconclusive: ["?", "inconclusive"],
  "not-reached": ["…", "not reached"],
  open: ["•", "open findings"],
  pending: ["◐", "pending files"],
  inspected: ["✓", "inspected"],
  "up-to-date": ["=", "up to date"],
  skipped: ["–", "skipped"],
  unchecked: ["–", "unchecked"],
};
const ORDER = Object.keys(STATES);
const LIVES = { news: ["new", "back"], gone: ["fixed", "dismissed"], open: ["open"] };
const NONE = { news: "Nothing is new.", gone: "Nothing was fixed or dismissed.", open: "Nothing is open." };
const CAUSES = {
  "first-time": "it had no verdict yet",
  "files-changed": "files changed",
  "check-edited": "the check, its context or its model changed",
  full: "--full was given",
  backfill: "files were pending",
};

const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const minute = (time) => `${new Date(time).toISOString().slice(0, 16).replace("T", " ")} UTC`;
const wordsOf = (id) => byId(id).value.toLowerCase().split(/\s+/).filter(Boolean);
const worst = (states) => ORDER.find((state) => states.includes(state));

const { checks, repositories } = JSON.parse(byId("data").textContent);
const findings = [];
const uses = new Map();
for (const repository of repositories) {
  for (const cell of repository.cells) {
    [cell.name, cell.description] = checks[cell.check];
    cell.repository = repository;
    cell.findings ??= [];
    for (const finding of cell.findings) findings.push(Object.assign(finding, { cell }));
    for (const place of cell.findings.flatMap((f) => f.also_at)) place.path = repository.prefix + place.path;
    cell.new = cell.findings.filter((f) => LIVES.news.includes(f.life)).length;
    cell.open = cell.findings.filter((f) => f.life === "open").length;
    cell.states = [cell.reach, cell.new && "new", cell.open && "open", cell.pending && "pending"].filter(Boolean);
    // Findings must not hide that their check came to no verdict.
    cell.state = ["inconclusive", "not-reached"].includes(cell.reach) ? cell.reach : worst(cell.states);
    uses.set(cell.name, (uses.get(cell.name) ?? 0) + 1);
  }
  if (repository.error !== null) repository.state = "not-swept";
  else if (!repository.guarded && repository.cells.every((cell) => cell.reach === "skipped")) repository.state = "unchecked";
  repository.states = [...new Set([repository.state, ...repository.cells.flatMap((cell) => cell.states)])];
  repository.rank = ORDER.indexOf(worst(repository.states) ?? "skipped");
}
repositories.sort((a, b) => a.rank - b.rank);
findings.sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity));

function button(className, action, ...children) {
  const node = element("button", className, ...children);
  node.type = "button";
  node.addEventListener("click", action);
  return node;
}

function card(place, open) {
  const [finding, ...others] = place;
  const { line, cell, commit, owners = [] } = finding;
  const life = place.some((f) => f.life === "new") ? "new" : finding.life;
  const name = (f) => `${f.cell.repository.name}/${f.cell.name}`;
  const footnote = (f) => [`First seen ${minute(f.first_seen)}. Id `, element("code", "", f.fingerprint)];
  const facts = element("span", "facts",
    ...place.map((f) => element("span", "", name(f))),
    element("code", "", cell.repository.prefix + finding.path + (line ? `:${line}` : "")),
    finding.author && element("span", "author", `by ${finding.author}`),
    owners.length && element("span", "owners", owners.length > 3 ? `${owners.slice(0, 2).join(" ")} and ${owners.length - 2} more` : owners.join(" ")),
    life !== "open" && element("span", `tag ${life}`, life === "back" ? "back again" : life));
  const node = findingCard(finding, facts, ...footnote(finding));
  const row = (name, text) => (text ? [element("dt", "", name), element("dd", "", text)] : []);
  if (commit) node.querySelector(".body").prepend(element("dl", "attribution", ...row("Commit", commit), ...row(owners.length > 1 ? "Owners" : "Owner", owners.join(" "))));
  node.querySelector(".body").append(...others.map((f) => samePlace(f, `By ${name(f)}. `, ...footnote(f))));
  node.open = open;
  return node;
}

// Appends the first few places, and a button for the rest.
function list(parent, items, opened, size = FIRST) {
  const cards = items.slice(0, size).map((place, index) => card(place, index < opened));
  parent.append(...cards);
  if (items.length > size) {
    const more = button("more", () => {
      more.remove();
      list(parent, items.slice(size), 0, PAGE).firstElementChild.focus();
    }, `Show more (${number(items.length - size)} left)`);
    parent.append(more);
  }
  return cards[0];
}

function filterFindings() {
  const words = wordsOf("search");
  const severity = byId("severity").value;
  const text = (f) => (f.text ??= [f.title, f.path, f.detail, f.quote, f.author && f.commit, ...(f.owners ?? []), `${f.cell.repository.name}/${f.cell.name}`].join("\n").toLowerCase());
  const matches = findings.filter((f) => (!severity || f.severity === severity) && words.every((word) => text(f).includes(word)));
  const filtered = matches.length < findings.length;
  byId("found").textContent = filtered ? `${number(byPlace(matches).length)} of ${number(byPlace(findings).length)}` : "";
  for (const [id, lives] of Object.entries(LIVES)) {
    const items = byPlace(matches.filter((f) => lives.includes(f.life)));
    const parent = byId(id);
    parent.previousElementSibling.lastElementChild.textContent = number(items.length);
    parent.replaceChildren();
    if (!list(parent, items, id === "news" ? 1 : 0)) parent.append(element("p", "card empty", filtered ? "None matches these filters." : NONE[id]));
  }
  if (filtered) byId("older").open = true;
}

function show(name, ...parts) {
  byId("detail-name").textContent = plain(name);
  byId("detail-body").replaceChildren(...parts.filter(Boolean));
  byId("detail").showModal();
}

const tag = (state) => element("span", `tag ${state}`, STATES[state][1]);
const fact = (text) => text && element("span", "", text);

function showCell(cell) {
  const { repository, due, last, cost, report } = cell;
  const [pending, files] = cell.pending ?? [0, []];
  const reason = repository.error ?? cell.reason;
  const rest = pending > files.length ? [`and ${number(pending - files.length)} more`] : [];
  const cards = element("div", "");
  list(cards, byPlace(cell.findings), 3);
  show(`${repository.name}/${cell.name}`,
    cell.description && element("p", "", cell.description),
    element("p", "facts", tag(cell.reach),
      fact(due && `${count(due[1], "file")} due, as ${CAUSES[due[0]]}`),
      fact(last ? `last verdict ${minute(last * 1000)}` : "never came to a verdict"),
      fact(cost && `${cost.tokens} tokens, cost ${cost.usd}`)),
    reason && element("p", "notice", reason),
    cards,
    pending && element("div", "pending-files", element("h3", "", `${count(pending, "file")} pending`),
      element("pre", "", [...files, ...rest].join("\n"))),
    report && element("small", "", "Full report: ", element("code", "", report)));
}

function showRepository({ name, source, commit, error, apply, cells }) {
  const cards = element("div", "");
  list(cards, byPlace(findings.filter((f) => f.cell.repository.name === name)), 0);
  show(name,
    element("p", "facts", element("code", "", source), commit && element("code", "", commit.slice(0, 12)), fact(count(cells.length, "check"))),
    error && element("p", "notice", error),
    apply && element("p", "apply", ...apply.split("`").map((part, at) => (at % 2 ? element("code", "", part) : part))),
    cards);
}

function cellButton(cell, named) {
  const { state } = cell;
  const figure = state === "new" ? cell.new : cell.new + cell.open;
  const sign = STATES[state][0] + (figure > 99 ? "99+" : figure || "");
  const node = button(`cell ${state}`, () => showCell(cell), sign, named && ` ${cell.name}`);
  node.classList.toggle("partial", Boolean(cell.pending));
  const facts = [STATES[cell.reach][1], cell.new && `${cell.new} new`, cell.open && `${cell.open} open`, cell.pending && `${count(cell.pending[0], "file")} pending`];
  node.ariaLabel = node.title = plain(`${cell.repository.name}/${cell.name}: ${facts.filter(Boolean).join(", ")}`);
  node.tabIndex = -1;
  return node;
}

let rows = [];
let columns = [];
let others = false;

function row([repository, cells]) {
  const name = button("", () => showRepository(repository), repository.name);
  name.title = plain(repository.name);
  const head = element("th", "", name, repository.state && tag(repository.state));
  head.scope = "row";
  const left = new Map(cells.map((cell) => [cell.name, cell]));
  const node = element("tr", "", head, ...columns.map((name) => {
    const cell = left.get(name);
    left.delete(name);
    return element("td", "", cell && cellButton(cell));
  }));
  if (others) node.append(element("td", "others", ...[...left.values()].map((cell) => cellButton(cell, true))));
  return node;
}

function moreRows() {
  const body = byId("grid").tBodies[0];
  const added = rows.slice(body.rows.length, body.rows.length + PAGE).map(row);
  body.append(...added);
  byId("more").hidden = body.rows.length === rows.length;
  byId("more").textContent = `Show more (${number(rows.length - body.rows.length)} left)`;
  return added[0];
}

function filterGrid() {
  const words = wordsOf("name");
  const state = byId("state").value;
  const named = (text) => words.every((word) => text.toLowerCase().includes(word));
  rows = repositories
    .map((it) => [it, named(it.name) ? it.cells : it.cells.filter((cell) => named(`${it.name}/${cell.name}`))])
    .filter(([it, cells]) => (cells.length || named(it.name)) && (!state || it.state === state || cells.some((cell) => cell.states.includes(state))));
  const names = [...new Set(rows.flatMap(([, cells]) => cells.map((cell) => cell.name)))];
  columns = names.sort((a, b) => uses.get(b) - uses.get(a)).slice(0, COLUMNS).sort();
  others = names.length > COLUMNS;
  const heading = (name) => Object.assign(element("th", "", element("span", "", name)), { title: plain(name) });
  const grid = byId("grid");
  grid.tHead.replaceChildren(element("tr", "", element("th", "", "Repository"), ...columns.map(heading), others && element("th", "others", "Other checks")));
  grid.tBodies[0].replaceChildren();
  grid.classList.toggle("dense", columns.length > 10);
  grid.hidden = !rows.length;
  byId("no-row").hidden = rows.length > 0;
  byId("shown").textContent = `${number(rows.length)} of ${number(repositories.length)}, worst first`;
  moreRows();
}

// The arrows go through the cells, so that Tab need not.
function step(from, key) {
  const [right, down] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key];
  let line = from.closest("tr");
  if (right) {
    const buttons = [...line.querySelectorAll("button")];
    return buttons[buttons.indexOf(from) + right];
  }
  while ((line = down > 0 ? line.nextElementSibling : line.previousElementSibling)) {
    const next = line.cells[from.parentElement.cellIndex].querySelector("button");
    if (next) return next;
  }
}

function reset(state = "") {
  for (const id of ["search", "severity", "name"]) byId(id).value = "";
  byId("state").value = state;
  filterFindings();
  filterGrid();
}

document.addEventListener("click", ({ target }) => {
  if (target.id === "theme") switchTheme();
  else if (target.id === "more") moreRows().querySelector("button").focus();
  else if (target.id === "close" || target.id === "detail") byId("detail").close();
  else if (target.dataset.state) reset(target.dataset.state);
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || byId("detail").open) return;
  if (key === "Escape") reset();
  else if (target.matches("input, select")) return;
  else if (key === "/") byId(target.closest("#repositories") ? "name" : "search").focus();
  else if (key.startsWith("Arrow") && target.matches("#grid button")) step(target, key)?.focus();
  else return;
  event.preventDefault();
});

for (const severity of SEVERITIES) {
  const n = findings.filter((f) => f.severity === severity).length;
  if (n) byId("severity").append(new Option(`${severity} (${number(n)})`, severity));
}
for (const [state, [sign, words]] of Object.entries(STATES)) {
  const n = repositories.filter((it) => it.states.includes(state)).length;
  if (!n) continue;
  byId("state").append(new Option(`${words} (${number(n)})`, state));
  if (state === "not-swept" || state === "unchecked") continue;
  byId("legend").append(element("span", "", element("span", `cell ${state}${state === "pending" ? " partial" : ""}`, sign), words));
}
byId("finding-filters").addEventListener("input", filterFindings);
byId("finding-filters").hidden = !findings.length;
byId("grid-filters").addEventListener("input", filterGrid);
document.documentElement.classList.add("live");
reset();
