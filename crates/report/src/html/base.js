"use strict";
// Text reaches the page through `element` alone, which never parses it.
const SEVERITIES = ["critical", "high", "medium", "low"];
const ACTIVE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

const byId = (id) => document.getElementById(id);
const plain = (text) => text.replace(ACTIVE, (c) => `\\u{${c.charCodeAt(0).toString(16)}}`);
const number = (n) => String(n).replace(/\B(?=(\d{3})+$)/g, ",");

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children) if (child) node.append(typeof child === "string" ? plain(child) : child);
  return node;
}

function code({ excerpt, quote, line, end_line, deleted_line, severity }) {
  if (!excerpt) return quote && element("pre", "", quote);
  const first = deleted_line ?? line;
  const last = first + Math.max(0, (end_line ?? line) - line);
  return element("pre", `code ${severity}`, ...excerpt.lines.map((text, index) => {
    const at = excerpt.first_line + index;
    const row = element("span", at >= first && at <= last ? "hit" : "", element("span", "", text));
    row.dataset.line = at;
    return row;
  }));
}

function alsoAt({ also_at = [] }) {
  const places = also_at.map(({ path, line }) => element("code", "", line ? `${path}:${line}` : path));
  return places.length && element("div", "facts also-at", "Also at", ...places);
}

function fixTag({ shown_fix: fix }) {
  return fix && element("span", `tag fix-tag ${fix.tone}`, `fix ${fix.label}`);
}

function fixSection(finding) {
  const fix = finding.shown_fix;
  if (!fix) return null;
  const [, before, command, after] = fix.apply?.match(/^([^`]*)(?:`(.*)`)?(.*)$/s) ?? [];
  return element("section", `fix ${fix.tone}`,
    element("p", "", element("b", "", `Fix ${fix.label}: `), fix.explanation),
    fix.diff && element("pre", "diff", ...fix.diff.lines.map(([kind, text]) => element("span", `diff-${kind}`, text))),
    fix.apply && element("p", "apply", before, command && element("code", "", command), after),
    fix.report && element("details", "", element("summary", "", "What its agent says"), element("pre", "", fix.report)));
}

function reasonNotice({ reason, waiver }) {
  return reason && element("p", waiver ? "notice waiver" : "notice", reason);
}

function findingCard(finding, facts, ...footnote) {
  const { severity, title, detail } = finding;
  facts.append(fixTag(finding) ?? "");
  return element("details", "finding card",
    element("summary", "",
      element("span", `tag ${severity}`, severity),
      element("span", "", element("strong", "", title), facts)),
    element("div", "body",
      detail && element("p", "", detail),
      code(finding),
      alsoAt(finding),
      reasonNotice(finding),
      fixSection(finding),
      element("small", "", ...footnote)));
}

// Findings that several checks have at one place become one list, where the worst of them stood.
function byPlace(list) {
  const places = new Map();
  for (const finding of list) {
    const key = finding.group ?? finding;
    if (!places.has(key)) places.set(key, []);
    places.get(key).push(finding);
  }
  return [...places.values()];
}

function samePlace(finding, ...footnote) {
  const { severity, title, detail } = finding;
  return element("div", "same-place",
    element("div", "", element("span", `tag ${severity}`, severity), " ", element("b", "", title)),
    detail && element("p", "", detail),
    alsoAt(finding),
    reasonNotice(finding),
    fixSection(finding),
    element("small", "", "At the same place. ", ...footnote));
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
}
