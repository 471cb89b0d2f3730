// Says when a page is out of date. It moves nothing that could be under a click meant for another alert.
"use strict";

const POLL_MILLISECONDS = 2000;
const { root, version } = document.body.dataset;

async function poll() {
  if (!document.hidden) {
    const answer = await fetch(`${root}/version`).catch(() => null);
    const changed = Boolean(answer?.ok) && (await answer.text()) !== version;
    if (changed && document.querySelector("[data-waiting]")) location.reload();
    document.querySelector("#lost").hidden = Boolean(answer?.ok);
    document.querySelector("#news").hidden = !changed;
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

if (version) setTimeout(poll, POLL_MILLISECONDS);
