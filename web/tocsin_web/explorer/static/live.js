// Replaces the page's content when the ledger changes. Every page also works without this.
"use strict";

const POLL_MILLISECONDS = 2000;
const main = document.querySelector("main");
const pause = document.querySelector("#pause");
const connection = document.querySelector("#connection");
let paused = false;

// What tells a link or a scrolling box from the others, before and after the content is replaced.
function identity(stop) {
  const heading = stop.closest("section")?.querySelector("h2")?.textContent;
  return `${heading} ${stop.getAttribute("href") ?? stop.getAttribute("aria-label")}`;
}

const stops = (name) => [...main.querySelectorAll("a, [tabindex]")].filter((stop) => identity(stop) === name);

function replaceContent(fresh) {
  const focused = main.contains(document.activeElement) && identity(document.activeElement);
  const place = focused && stops(focused).indexOf(document.activeElement);
  const scrolled = [...main.querySelectorAll(".scroll")].map((box) => [identity(box), box.scrollLeft]);

  main.replaceChildren(...fresh.querySelector("main").childNodes);
  document.body.dataset.version = fresh.body.dataset.version;
  document.title = fresh.title;

  for (const [name, left] of scrolled) if (left) stops(name)[0]?.scrollTo({ left });
  if (focused) (stops(focused)[place] ?? stops(focused)[0] ?? main).focus({ preventScroll: true });
}

async function update() {
  const answer = await fetch("/version");
  if (!answer.ok) throw new Error(answer.statusText);
  if ((await answer.text()) === document.body.dataset.version) return;
  const page = await (await fetch(location.href)).text();
  // Replacing the text would drop a selection that is about to be copied.
  const selecting = !getSelection().isCollapsed && main.contains(getSelection().anchorNode);
  if (!paused && !selecting) replaceContent(new DOMParser().parseFromString(page, "text/html"));
}

async function poll() {
  if (!paused && !document.hidden) {
    const lost = "The explorer is not answering, so this page may be out of date.";
    const news = await update().then(() => "", () => lost);
    if (connection.textContent !== news) connection.textContent = news;
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

if (pause) {
  pause.hidden = false;
  pause.addEventListener("click", () => {
    paused = !paused;
    pause.textContent = paused ? "Resume updates" : "Pause updates";
  });
}
setTimeout(poll, POLL_MILLISECONDS);
