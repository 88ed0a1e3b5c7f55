"use strict";
// Every page reads in full without this script. It adds sorting, search, copying, and a live check for stopped jobs.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const alphabet = new Intl.Collator(undefined, { numeric: true });

function enhance(box) {
  const table = box.querySelector("table");
  const { name, limit } = box.dataset;
  const rows = [...table.tBodies];
  const search = make("input", { type: "search", placeholder: `Search ${name}`, ariaLabel: `Search ${name}` });
  const status = make("small", { role: "status" });
  const more = make("button", { type: "button", className: "show-all" });
  let most = Number(limit);

  function refresh() {
    const wanted = search.value.trim().toLowerCase();
    let found = 0;
    for (const row of table.tBodies) {
      row.hidden = !row.rows[0].textContent.replace(/[\u2068\u2069]/g, "").toLowerCase().includes(wanted);
      row.classList.toggle("beyond", !row.hidden && ++found > most);
    }
    status.textContent = wanted ? `${found} of ${rows.length} match` : "";
    more.textContent = `Show all ${found.toLocaleString("en")} ${name}`;
    more.hidden = found <= most;
  }

  function sort(heading) {
    const numeric = heading.classList.contains("number");
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric;
    const sign = descending ? -1 : 1;
    const keyed = rows.map((row) => {
      const cell = row.rows[0].cells[heading.cellIndex];
      return { row, key: numeric ? Number(cell.dataset.order) : cell.textContent.trim() };
    });
    // Undefined values go last in either direction.
    const byNumber = (a, b) => isNaN(a.key) - isNaN(b.key) || sign * (a.key - b.key);
    keyed.sort(numeric ? byNumber : (a, b) => sign * alphabet.compare(a.key, b.key));
    table.append(...keyed.map(({ row }) => row));
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = descending ? "descending" : "ascending";
    refresh();
  }

  if ("sortable" in box.dataset) {
    for (const heading of all("th:not(.chart)", table.tHead)) {
      const button = make("button", { type: "button", textContent: heading.textContent, onclick: () => sort(heading) });
      // Browsers leave buttons out of the headings that they repeat on each printed page.
      heading.replaceChildren(make("span", { className: "printed", textContent: heading.textContent }), button);
    }
    if (rows.length > 4) {
      table.before(make("div", { className: "search" }));
      table.previousSibling.append(search, status);
    }
  }
  search.oninput = refresh;
  more.onclick = () => {
    most = Infinity;
    refresh();
  };
  table.after(more);
  refresh();
}

async function copy(button) {
  const code = button.previousElementSibling;
  const label = (button.dataset.copy ||= button.textContent);
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected: press Ctrl+C"; // browsers keep the clipboard from pages on plain HTTP
  }
  setTimeout(() => (button.textContent = label), 2500);
}

const overdue = () =>
  all("[data-overdue-after][hidden]").filter((notice) => Date.now() > Date.parse(notice.dataset.overdueAfter));

function markStoppedJobs() {
  for (const notice of overdue().reverse()) {
    notice.hidden = false;
    const row = notice.closest("tbody");
    row?.parentNode.tHead.after(row);
    row?.classList.remove("beyond");
  }
  for (const count of all("[data-troubled]")) {
    const troubled = (row) => all(".flag:not(.good, .info)", row).some((flag) => !flag.closest("p[hidden]"));
    count.textContent = all(".jobs tbody").filter(troubled).length;
  }
}

markStoppedJobs();
// The job may have run since this page was opened, which only a fresh page can show.
setInterval(() => overdue().length && location.reload(), 60_000);
all(".table").forEach(enhance);
for (const button of all("[data-copy]")) Object.assign(button, { hidden: false, onclick: () => copy(button) });
// Only in its place in the store, so that a copy of a report asks for nothing.
if (document.body.dataset.revision && /\/audits\/[^/]+\/\d+\/report\.html$/.test(location.pathname)) {
  document.body.append(make("script", { src: "../links.js" }));
}
// In a notebook's frame, a link to a section would load the notebook's own address.
if (location.protocol === "about:") {
  for (const link of all('a[href^="#"]')) {
    link.onclick = (event) => {
      event.preventDefault();
      document.querySelector(link.getAttribute("href")).scrollIntoView();
    };
  }
}
