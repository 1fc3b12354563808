// Searches and pages a picker as one types. The server draws the form again, unsaved, and only the picker's boxes are
// taken from it, so the rest of the form is never touched. The names of the fields are those in views/page/picker.go.
(() => {
  const pending = new WeakMap(); // by picker: the controller that aborts its search
  const pickerOf = (element) => element.closest?.("[data-picker]");
  const searchField = (picker) => picker.querySelector("[data-picker-search]");
  const fieldName = (picker) => searchField(picker).name.replace("find:", "");
  const chosen = (picker) => new FormData(picker.form).getAll(fieldName(picker));
  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

  // A form that is sent with a picker's words would be searched and not saved, so only fetchPicker sends them.
  document.addEventListener("formdata", ({ formData }) => {
    for (const name of [...formData.keys()]) {
      if (/^(find|found):/.test(name)) formData.delete(name);
    }
  });

  // fetchPicker returns the picker as the server draws it for its words and a page.
  async function fetchPicker(picker, pageNumber, signal) {
    const { form } = picker;
    const fields = new URLSearchParams(new FormData(form));
    fields.delete("totp");
    fields.set(searchField(picker).name, searchField(picker).value);
    fields.set(`turn:${fieldName(picker)}`, pageNumber);
    const url = new URL(form.getAttribute("action"), location.href);
    const options = { signal, redirect: "error" };
    if (form.getAttribute("method") === "post") Object.assign(options, { method: "POST", body: fields });
    else url.search = fields;
    const reply = await fetch(url, options);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").getElementById(picker.id);
    if (!fresh) throw new Error("the answer has no picker");
    return fresh;
  }

  // show takes over the boxes and buttons of a fresh copy. If they had the focus, their successor gets it.
  function show(picker, fresh) {
    const focused = document.activeElement;
    for (const part of ["[data-picker-matches]", "[data-picker-pages]"]) {
      const region = picker.querySelector(part);
      const hadFocus = region.contains(focused);
      region.replaceChildren(...fresh.querySelector(part).childNodes);
      if (!hadFocus) continue;
      const controls = [...region.querySelectorAll(":enabled:not([type=hidden])")];
      const isSame = (control) => (control.ariaLabel ?? control.value) === (focused.ariaLabel ?? focused.value);
      (controls.find(isSame) ?? controls[0] ?? searchField(picker)).focus();
    }
    picker.querySelector("[role=status]").textContent = fresh.querySelector("[role=status]").textContent;
  }

  // search shows a page of the matches after delay milliseconds, unless another search starts first.
  async function search(picker, pageNumber, delay) {
    pending.get(picker)?.abort();
    pending.set(picker, new AbortController());
    const { signal } = pending.get(picker);
    picker.ariaBusy = "true";
    await pause(delay);
    try {
      let sent, fresh;
      do {
        // If a box is ticked while the answer is on its way, that answer would undo it.
        sent = JSON.stringify(chosen(picker));
        fresh = await fetchPicker(picker, pageNumber, signal);
      } while (sent !== JSON.stringify(chosen(picker)));
      show(picker, fresh);
    } catch {
      if (signal.aborted) return;
      picker.querySelector("[role=status]").textContent = "The search got no answer. Press Enter to try again.";
    }
    picker.ariaBusy = null;
  }

  // close folds up a picker of one choice.
  function close(picker) {
    const fold = picker.querySelector("details");
    if (!fold) return;
    fold.open = false;
    fold.querySelector("summary").focus();
  }

  // This listens in the capture phase, so that scripts which react to any edit of the form do not see a picker's words.
  document.addEventListener("input", (event) => {
    const picker = pickerOf(event.target);
    if (!picker) return;
    if (event.target === searchField(picker)) {
      event.stopPropagation();
      search(picker, 1, 150);
    } else if (event.target.type === "radio") {
      const [label, note] = [...event.target.nextElementSibling.children].map((part) => part.textContent);
      picker.querySelector("[data-chosen-label]").textContent = note ? `${label} (${note})` : label;
    } else {
      picker.querySelector("[data-chosen-count]").textContent = chosen(picker).length.toLocaleString("en");
    }
  }, true);

  document.addEventListener("keydown", (event) => {
    const picker = pickerOf(event.target);
    if (!picker || event.isComposing) return;
    const inSearch = event.target === searchField(picker);
    if (inSearch && event.key === "Enter") {
      search(picker, 1, 0);
    } else if (inSearch && event.key === "ArrowDown") {
      picker.querySelector(".boxes:last-of-type input")?.focus();
    } else if (event.key === "Enter" && event.target.type === "radio") {
      event.target.click();
      close(picker);
    } else if (event.key === "Escape" && picker.querySelector("details[open]")) {
      close(picker);
    } else {
      return;
    }
    event.preventDefault();
  });

  document.addEventListener("click", (event) => {
    const { target } = event;
    const picker = pickerOf(target);
    // A filter's choices lie over the page, so a click elsewhere closes them.
    for (const fold of document.querySelectorAll("[role=search] [data-picker] > details[open]")) {
      if (fold.parentElement !== picker) fold.open = false;
    }
    if (!picker) return;
    if (target.matches("[data-picker-default]")) {
      // Enter was pressed in another field. It is meant for the form's own button, which may ask for a passkey.
      event.preventDefault();
      [...picker.form.elements].find((control) => control.type === "submit" && !pickerOf(control))?.click();
    } else if (target.matches("[name^='turn:']")) {
      event.preventDefault();
      search(picker, target.value, 0);
    } else if (target.closest("summary") && !picker.querySelector("details").open) {
      event.preventDefault();
      picker.querySelector("details").open = true;
      searchField(picker).focus();
    } else if (event.detail > 0 && target.closest("label")?.control.type === "radio") {
      // An arrow key clicks a radio button too, but with no detail. The label must pass on its click before it is hidden.
      setTimeout(() => close(picker));
    }
  });
})();
