"use strict";
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const batches = JSON.parse(document.getElementById("batches").textContent);
const choices = [...document.querySelectorAll("select")];
const [notice, table] = ["#notice", "table"].map((selector) => document.querySelector(selector));

function rows(pair, part, title, absent) {
  const values = pair.map((batch) => new Map(batch[part]));
  // A row that only one batch has keeps its place among the others.
  const [longer, shorter] = [...values].sort((a, b) => b.size - a.size);
  return [...new Set([...longer.keys(), ...shorter.keys()])].map((name) => {
    const row = make("tr");
    row.append(make("th", { scope: "row", textContent: title(name) }));
    row.append(...values.map((each) => make("td", { textContent: each.get(name) ?? absent })));
    return row;
  });
}

function draw() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const place = (key) => batches.findIndex(({ name }) => name === asked.get(key));
  const second = place("b") < 0 ? batches.length - 1 : place("b");
  const first = place("a") < 0 ? (second ? second - 1 : Math.min(1, batches.length - 1)) : place("a");
  const lost = ["a", "b"].filter((key) => asked.has(key) && place(key) < 0).map((key) => asked.get(key));
  notice.textContent = lost.length ? `${lost.join(" and ")}: not among the ${batches.length} newest batches.` : "";
  const pair = [first, second].map((at, side) => batches[(choices[side].selectedIndex = at)]);
  table.querySelectorAll("thead a").forEach((link, side) => (link.href = `./${pair[side].report}`));
  table.tBodies[0].replaceChildren(
    ...rows(pair, "facts", (name) => name, "\u2013"),
    ...rows(pair, "features", (name) => `PSI of ${name}`, "Lower, or not measured"),
  );
}

for (const choice of choices) {
  choice.append(...batches.map(({ name }) => new Option(name, name)));
  choice.onchange = () => (location.hash = new URLSearchParams({ a: choices[0].value, b: choices[1].value }));
}
table.hidden = !batches.length;
if (batches.length) (window.onhashchange = draw)();
