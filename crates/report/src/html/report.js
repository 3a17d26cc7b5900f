const PAGE = 100;
const OPEN = 10;
const STATES = ["new", "waived", "known", "open", "unfounded", "suppressed", "refuted", "fixed"];
const EVIDENCE = {
  quoted: "The quote was found in the file.",
  located: "The path exists. Nothing was quoted.",
  unfounded: "Not found in the target, so it cannot fail the run.",
};
const FROM_BASELINE = {
  fixed: "In the baseline, and no longer found.",
  open: "In the baseline. This run neither repeated it nor saw it fixed.",
};

const checks = JSON.parse(byId("data").textContent);
const findings = checks.flatMap((check, id) => {
  const entry = (finding, state) => ({
    ...finding,
    state,
    check: String(id),
    place: finding.line ? `${finding.path}:${finding.line}` : finding.path,
    rank: STATES.indexOf(state) * SEVERITIES.length + SEVERITIES.indexOf(finding.severity),
  });
  return [
    ...check.findings.map((f) => entry(f, f.evidence === "unfounded" ? "unfounded" : f.waiver ? "waived" : f.state)),
    ...check.open.map((f) => entry(f, "open")),
    ...check.fixed.map((f) => entry(f, "fixed")),
  ];
}).sort((a, b) => a.rank - b.rank);

function reportLink({ check }) {
  const link = element("a", "", checks[check].name);
  link.href = `#check-${check}`;
  return link;
}

function card(place, open) {
  const [finding, ...others] = place;
  const { state, verification } = finding;
  const facts = element("span", "facts",
    element("code", "", finding.place),
    ...place.map((f) => element("span", "", checks[f.check].name)),
    state !== "new" && element("span", `tag ${state}`, state),
    finding.waiver && element("span", "", `by ${finding.waiver.by}`));
  const node = findingCard(finding, facts,
    FROM_BASELINE[state] ?? (finding.deleted_line ? "This change deleted the quoted code." : EVIDENCE[finding.evidence]),
    verification && ` Second opinion: ${verification}.`, " Full report: ", reportLink(finding));
  node.querySelector(".body").append(...others.map((f) => samePlace(f, "Full report: ", reportLink(f))));
  node.open = open && state === "new";
  return node;
}

const total = byPlace(findings).length;
const FILTERS = ["severity", "check", "state"];
let matches = [];
let shown = 0;

function showMore() {
  const cards = matches.slice(shown, shown + PAGE).map((place, index) => card(place, shown + index < OPEN));
  byId("list").append(...cards);
  shown += cards.length;
  byId("more").hidden = shown === matches.length;
  byId("more").textContent = `Show more (${number(matches.length - shown)} left)`;
  return cards[0];
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const chosen = FILTERS.map((key) => [key, byId(key).value]).filter(([, value]) => value);
  const text = (f) => (f.text ??= [f.title, f.place, ...f.also_at.map((it) => it.path), f.detail, f.quote, f.reason, f.shown_fix && `fix ${f.shown_fix.label}`, checks[f.check].name].join("\n").toLowerCase());
  matches = byPlace(findings.filter((f) => chosen.every(([key, value]) => f[key] === value) && words.every((word) => text(f).includes(word))));
  shown = 0;
  byId("list").replaceChildren();
  byId("shown").textContent = `${number(matches.length)} of ${number(total)}`;
  if (!showMore()) {
    byId("list").append(element("p", "card empty", findings.length ? "No finding matches these filters." : "No findings were reported."));
  }
}

function resetFilters(check = "") {
  for (const id of ["search", ...FILTERS]) byId(id).value = "";
  byId("check").value = check;
  filter();
}

function offer(key, values, label = (value) => value) {
  const counts = new Map();
  for (const f of findings) counts.set(f[key], (counts.get(f[key]) ?? 0) + 1);
  for (const value of values.filter((value) => counts.has(value))) {
    byId(key).append(new Option(plain(`${label(value)} (${number(counts.get(value))})`), value));
  }
}

function fillSteps(node) {
  if (node.children.length > 1) return;
  const { jobs, more_jobs } = checks[node.closest(".check").dataset.id];
  for (const job of jobs) {
    const steps = job.steps.map(({ at, kind, detail }) =>
      element("li", "", element("small", "", `${at.toFixed(1)}s`), element("span", "", kind), element("code", "", detail)));
    node.append(element("p", "", `${job.label}, ${job.seconds.toFixed(1)}s`), element("ol", "", ...steps));
    if (job.more_steps) node.append(element("p", "", `${number(job.more_steps)} later steps were not recorded.`));
    if (!steps.length) node.append(element("p", "", "No step was recorded."));
  }
  if (more_jobs) node.append(element("p", "", `run.json has the steps of ${number(more_jobs)} more.`));
}

function reveal(hash) {
  const node = byId(hash.slice(1));
  if (!node?.matches(".check")) return;
  node.open = true;
  node.firstElementChild.focus();
}

function move(by) {
  const current = document.activeElement.closest(".finding, .check");
  if (by > 0 && current === byId("list").lastElementChild) showMore();
  const rows = [...document.querySelectorAll(".finding, .check")];
  rows[Math.max(0, rows.indexOf(current) + by)]?.firstElementChild.focus();
}

document.addEventListener("click", (event) => {
  const { target } = event;
  const link = target.closest("a[href^='#check-']");
  if (link) setTimeout(reveal, 0, link.hash);
  else if (target.id === "theme") switchTheme();
  else if (target.id === "more") showMore()?.firstElementChild.focus();
  else if (target.matches(".steps > summary")) fillSteps(target.parentElement);
  else if (target.matches(".only")) {
    resetFilters(target.closest(".check").dataset.id);
    byId("check").focus();
    byId("findings").scrollIntoView();
  }
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (key === "Escape") resetFilters();
  else if (key === "Enter" && target.id === "search") move(1);
  else if (target.matches("input, select")) return;
  else if (key === "/") byId("search").focus();
  else if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else return;
  event.preventDefault();
});

document.querySelector(".filters").addEventListener("input", filter);
document.querySelector(".filters").hidden = !findings.length;
document.documentElement.classList.add("live");
offer("severity", SEVERITIES);
offer("check", checks.map((_, id) => String(id)), (id) => checks[id].name);
offer("state", STATES);
filter();
reveal(location.hash);
