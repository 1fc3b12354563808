// Keeps the notice of pauses current. live.js passes on the stream's "pauses" event.
//
// A notice that comes or goes would move all that lies below it, perhaps under a finger. So on a page that is being
// looked at, the news floats above the page until the person acknowledges it.
(() => {
  const news = document.getElementById("pause-news");
  if (!news) return;
  const place = news.querySelector("[role=status]");
  let latest; // the notice as it is now, while the page still has an older one

  function settle() {
    if (latest) document.getElementById("pauses").replaceWith(latest);
    latest = undefined;
    place.replaceChildren();
    news.classList.remove("open");
  }

  function announce() {
    const ended = Object.assign(document.createElement("p"), { textContent: "The pause has ended." });
    place.replaceChildren(latest.firstElementChild?.cloneNode(true) ?? ended);
    news.classList.add("open");
    document.getElementById("pauses").classList.add("outdated");
  }

  let fetching;
  document.addEventListener("pauses", async () => {
    fetching?.abort();
    fetching = new AbortController();
    let page;
    try {
      const reply = await fetch("/events/pauses", { signal: fetching.signal, redirect: "error" });
      if (!reply.ok) return;
      page = new DOMParser().parseFromString(await reply.text(), "text/html");
    } catch {
      return; // aborted by a newer event, or offline: the next stream sends the event again
    }
    latest = page.getElementById("pauses");
    const shown = document.getElementById("pauses");
    const movesNothing = shown.dataset.state === latest.dataset.state;
    shown.dataset.known = latest.dataset.state;
    if (document.hidden || movesNothing) settle();
    else announce();
  });
  news.querySelector("button").addEventListener("click", settle);
})();
