// The search box of the report. Ids and names reach the page only as text nodes.
const MAX_SHOWN_MATCHES = 6;
const searchBox = document.querySelector("search");
const input = searchBox.querySelector("input");
const matchList = searchBox.querySelector(".matches");
const pin = document.querySelector(".pin");
let indexPromise;

function normalizeText(text) {
  return text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
}

async function loadIndex() {
  const bytes = Uint8Array.from(atob(searchBox.dataset.index), (character) => character.charCodeAt(0));
  const index = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
  return { ...index, keys: index.ids.map(normalizeText) };
}

// Return the rows whose id contains `query`: an identical id, then equal keys, then prefixes, then the others.
function findRows(index, query) {
  const queryKey = normalizeText(query);
  const rowsByRank = [[], [], [], []];
  index.keys.forEach((key, row) => {
    if (key === queryKey) rowsByRank[index.ids[row] === query ? 0 : 1].push(row);
    else if (key.includes(queryKey)) rowsByRank[key.startsWith(queryKey) ? 2 : 3].push(row);
  });
  return rowsByRank.flat();
}

function createElement(name, className, ...children) {
  const element = Object.assign(document.createElement(name), { className });
  element.append(...children);
  return element;
}

// Highlight `row` in the first plot and among the members, and return the first highlighted element.
function highlightRow(index, row) {
  document.querySelectorAll(".found").forEach((element) => element.classList.remove("found"));
  const [x, y] = index.pixels.map((coordinates) => coordinates[row]);
  if (x >= 0) {
    pin.setAttribute("transform", `translate(${x} ${y})`);
    pin.classList.add("found");
  }
  document.querySelectorAll(`[data-row="${row}"]`).forEach((element) => element.classList.add("found"));
  return document.querySelector("main .found");
}

function createMatchButton(index, row) {
  const [name, color] = index.clusters[index.labels[row]];
  const swatch = createElement("i", "swatch");
  swatch.style.background = color;
  const button = createElement("button", "", createElement("b", "", index.ids[row]), " ", swatch, name ?? "outlier");
  if (row in index.sources) button.append(`, moved from ${index.sources[row]}`);
  button.dataset.row = row;
  button.addEventListener("click", () => highlightRow(index, row)?.scrollIntoView({ block: "center" }));
  return button;
}

async function updateMatches() {
  const index = await (indexPromise ??= loadIndex());
  const query = input.value.trim();
  const rows = query ? findRows(index, query) : [];
  matchList.replaceChildren(...rows.slice(0, MAX_SHOWN_MATCHES).map((row) => createMatchButton(index, row)));
  if (rows.length > MAX_SHOWN_MATCHES) {
    matchList.append(createElement("span", "note", `and ${(rows.length - MAX_SHOWN_MATCHES).toLocaleString("en")} more`));
  } else if (query && !rows.length) {
    matchList.append(createElement("span", "note", "No row has this id."));
  }
  highlightRow(index, rows[0]);
}

input.addEventListener("input", updateMatches);
input.addEventListener("keydown", (event) => event.key === "Enter" && matchList.querySelector("button")?.click());
