// Keeps the policy form's pickers and preview in step with what is typed. The
// server draws the form again, unsaved, and the differences are morphed in.
(() => {
  const region = document.getElementById("policy");
  const form = region.closest("form");
  let timer;
  let currentFetch; // aborts the update that is under way

  // update posts the form without saving it, and morphs the answer into the page.
  async function update() {
    const { signal } = currentFetch;
    const body = new URLSearchParams(new FormData(form));
    body.delete("totp");
    body.set("do", "update");
    let fresh;
    try {
      const reply = await fetch(form.getAttribute("action"), { method: "POST", body, signal, redirect: "error" });
      fresh = new DOMParser().parseFromString(await reply.text(), "text/html").getElementById("policy");
    } catch {
      return; // Aborted by more typing, or offline. Saving shows the preview again if it is out of date.
    }
    if (!fresh) return;
    const folds = region.querySelectorAll(".fold");
    fresh.querySelectorAll(".fold").forEach((fold, i) => (fold.open = folds[i]?.open ?? false));
    // A morph leaves a picker alone, so that its search stays and no box moves. Only other choices replace it.
    for (const picker of region.querySelectorAll("[data-picker]")) {
      const successor = fresh.querySelector(`#${picker.id}`);
      if (successor?.dataset.picker === picker.dataset.picker) continue;
      if (successor?.matches("fieldset")) picker.replaceWith(successor.cloneNode(true));
      else picker.remove(); // the morph adds whatever takes its place
    }
    await htmx.swap({ sourceElement: region, target: region, text: fresh.innerHTML, swap: "innerMorph" });
    if (signal.aborted) return; // what was chosen meanwhile is newer than this answer
    // A control that has been touched no longer follows its attributes, and a morph may reuse it for another choice.
    for (const box of region.querySelectorAll("[type=checkbox]:not([data-picker] *)")) box.checked = box.defaultChecked;
    for (const select of region.querySelectorAll("select")) {
      select.selectedIndex = Math.max(0, [...select.options].findIndex((option) => option.defaultSelected));
    }
    form.querySelector(":scope > .notice")?.remove();
    region.ariaBusy = null;
  }

  // schedule cancels any update that is waiting or under way, and starts a new one after delay milliseconds.
  function schedule(delay) {
    currentFetch?.abort();
    currentFetch = new AbortController();
    region.ariaBusy = "true";
    clearTimeout(timer);
    timer = setTimeout(update, delay);
  }

  region.addEventListener("input", ({ target }) => schedule(target.matches("select, [type=checkbox], [type=radio]") ? 0 : 350));
  region.addEventListener("click", ({ target }) => {
    const row = target.closest("[data-clear-row]")?.parentElement;
    if (!row) return;
    const subject = row.querySelector("summary, select"); // the summary is a picker's
    if (subject.matches("select")) subject.value = "";
    else row.querySelector("[type=radio][value='']").click();
    row.querySelector(":scope > .field > input").value = "";
    subject.focus();
    schedule(0);
  });
})();
