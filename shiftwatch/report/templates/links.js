"use strict";
function showLinks({ name, latest, verdict, before, after }) {
  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const link = (textContent, href, rel = "") => element("a", { textContent, href, rel });
  const own = Number(document.querySelector("[data-revision]").dataset.revision);
  const bar = element("p", { className: "neighbours" });
  if (before) bar.append(link(`\u2190 ${before.name}`, `../../../${before.report}`, "prev"));
  if (after) bar.append(link(`${after.name} \u2192`, `../../../${after.report}`, "next"));
  if (before || after) bar.append(link("Compare", `../../../compare.html#${new URLSearchParams({ b: name })}`));
  for (let number = 1; latest > 1 && number <= latest; number++) {
    const text = `Revision ${number}`;
    bar.append(number === own ? element("b", { textContent: text }) : link(text, `../${number}/report.html`));
  }
  document.querySelector("header").after(bar);
  if (own < latest) {
    const notice = element("p", { className: "superseded warn", role: "status" });
    const newest = link(`revision ${latest}`, `../${latest}/report.html`);
    notice.append("This revision is superseded by ", newest, `, whose verdict is: ${verdict}.`);
    bar.after(notice);
  }
}
