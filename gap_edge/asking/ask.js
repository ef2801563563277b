"use strict";

const list = document.getElementById("photos");
const cards = [...list.children];
const { classes, likely, cells, pieces, download } = JSON.parse(list.dataset.facts);
const names = [...classes, "None of the classes"];
const NONE = classes.length;
const searches = list.querySelector("input") !== null;
const saveButton = document.getElementById("save");
const loose = (text) =>
  text
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .replace(/[\s_-]+/g, " ")
    .trim();
const looseNames = names.map(loose);

// Numbering the choices would mislead where the classes are numbers themselves.
const numbered = !classes.some((name) => /^\d/.test(name));
const keys = names.map((name, label) => {
  if (searches) return "";
  if (label === NONE) return "-";
  return numbered ? "1234567890"[label] : /^\d$/.test(name) ? name : "";
});

// A phone may reload a tab at any time. Some viewers forbid storage, and the page works without.
const memory = `gap-edge-${list.dataset.identity}`;
let answers = cards.map(() => null);
try {
  answers = JSON.parse(localStorage.getItem(memory)) ?? answers;
} catch {}
let saved = String(cards.map(() => null));
const unfolded = new Set();

function answer(at, label) {
  answers[at] = label;
  try {
    localStorage.setItem(memory, JSON.stringify(answers));
  } catch {}
  if (searches) cards[at].querySelector("input").value = "";
  unfolded.delete(at);
  draw(at);
  tell();
}

/** What fits the search, best first. With none, the likeliest classes or all of them. */
function offered(at) {
  const all = [...names.keys()];
  if (!searches) return all;
  const typed = loose(cards[at].querySelector("input").value);
  const first = [...likely[at], answers[at] ?? NONE, NONE];
  const ordered = [...new Set([...first, ...all])];
  if (!typed) return unfolded.has(at) ? ordered : [...new Set(first)];
  const misfit = (label) =>
    looseNames[label] === typed ? 0 : looseNames[label].startsWith(typed) ? 1 : 2;
  return ordered
    .filter((label) => typed.split(" ").every((word) => looseNames[label].includes(word)))
    .sort((a, b) => misfit(a) - misfit(b));
}

function element(kind, text, ...children) {
  const made = document.createElement(kind);
  made.append(text, ...children);
  return made;
}

function choice(at, label) {
  const button = element("button", element("bdi", names[label]));
  if (keys[label]) button.prepend(element("kbd", keys[label]));
  if (label === likely[at][0]) button.append(element("small", "suggested"));
  button.dataset.label = label;
  button.setAttribute("aria-pressed", label === answers[at]);
  button.onclick = (event) => {
    if (event.detail > 1) return; // The second half of a double click would undo the first.
    answer(at, label === answers[at] ? null : label);
    if (event.detail === 0 && answers[at] !== null) goTo(at + 1);
    else cards[at].focus({ preventScroll: true });
  };
  return button;
}

function draw(at) {
  const box = cards[at].querySelector(".choices");
  const labels = offered(at);
  box.replaceChildren(...labels.map((label) => choice(at, label)));
  if (!labels.length) box.append(element("p", "No class has such a name."));
  if (searches && !unfolded.has(at) && !cards[at].querySelector("input").value) {
    const more = element("button", `All ${classes.length.toLocaleString("en")} classes`);
    more.className = "more";
    more.onclick = () => {
      unfolded.add(at);
      draw(at);
      box.children[labels.length].focus();
    };
    box.append(more);
  }
  cards[at].classList.toggle("answered", answers[at] !== null);
}

function tell() {
  const count = answers.filter((label) => label !== null).length;
  const state = !count ? "" : saved === String(answers) ? `, saved as ${download}` : ", not saved";
  document.getElementById("status").textContent = `${count} of ${cards.length} answered${state}`;
}

function goTo(at) {
  if (at >= cards.length) return saveButton.focus();
  const card = cards[Math.max(at, 0)];
  card.focus({ preventScroll: true });
  card.scrollIntoView({ block: "nearest" });
}

function save() {
  const lines = pieces.map((piece, at) => piece + (cells[answers[at]] ?? ""));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  link.download = download;
  link.click();
  saved = String(answers);
  tell();
}

/** True if the key had a meaning here. */
function press({ key, target }, at) {
  const search = cards[at].querySelector("input");
  if (key === "ArrowDown" || key === "ArrowUp") goTo(at + (key === "ArrowDown" ? 1 : -1));
  else if ((key === "Delete" || key === "Backspace") && target !== search) {
    answer(at, null);
    goTo(at);
  } else if (keys.includes(key)) {
    answer(at, keys.indexOf(key));
    goTo(at + 1);
  } else if (key === "Enter" && target === search && loose(search.value) && offered(at).length) {
    answer(at, offered(at)[0]);
    goTo(at + 1);
  } else {
    if (/^\S$/u.test(key)) search?.focus();
    return false;
  }
  return true;
}

document.onkeydown = (event) => {
  // AltGr, which types letters on many keyboards, is Ctrl with Alt on Windows.
  const isCommand = event.metaKey || (event.ctrlKey && !event.altKey);
  if (isCommand && event.key.toLowerCase() === "s") {
    event.preventDefault();
    return save();
  }
  // A key that is held down must not answer photos that nobody has looked at.
  if (isCommand || event.isComposing || (event.repeat && keys.includes(event.key))) return;
  const at = cards.findIndex((card) => card.contains(event.target));
  if (at >= 0 ? press(event, at) : event.key.startsWith("Arrow") && resume())
    event.preventDefault();
};

/** Goes to the first photo with no answer or, if there is none, to the last. */
function resume() {
  const open = answers.indexOf(null);
  goTo(open < 0 ? cards.length - 1 : open);
  return true;
}

onbeforeunload = (event) => {
  if (saved !== String(answers)) event.preventDefault();
};
saveButton.onclick = save;
cards.forEach((card, at) => {
  card.oninput = () => draw(at);
  draw(at);
});
tell();
if (answers.some((label) => label !== null)) resume();
else cards[0].focus({ preventScroll: true });
