// Uses the page in a narrow frame as a reader would, and leaves what it saw for test_browser.py.
const frame = document.querySelector("iframe");
const page = () => frame.contentDocument;
const each = (id, selector) => [...page().getElementById(id).querySelectorAll(selector)];
const box = (element) => element.getBoundingClientRect();
const tip = () => page().getElementById("tip");
const send = (element, type, key) => element.dispatchEvent(new KeyboardEvent(type, { key, bubbles: true }));
const loaded = () => new Promise((done) => (frame.onload = () => setTimeout(done, 200)));

function layout(seen) {
  const plots = [...page().querySelectorAll("svg")].filter((plot) => box(plot).width);
  const size = (text) => parseFloat(text.style.fontSize) * box(text.ownerSVGElement).width / text.ownerSVGElement.viewBox.baseVal.width;
  seen.overflow = page().documentElement.scrollWidth - page().documentElement.clientWidth;
  seen.plotsEndAt = Math.max(...plots.map((plot) => box(plot).right));
  seen.smallestLabel = Math.min(...plots.flatMap((plot) => [...plot.querySelectorAll("text")].map(size)));
}

async function languageModel(seen) {
  const [paths] = each("part1.backoff", ".scroll");
  seen.pathsOverflow = paths.scrollWidth - paths.clientWidth;
  seen.cue = each("part1.backoff", ".legend")[0].textContent;

  const [tokens, gates] = [each("tokens", ".t"), each("part2.gates", ".t")];
  const [places, rows, headings, queries] = [each("next_word", "option"), each("part1.backoff", "tbody tr"),
    each("part2.gates", "thead th").slice(1), each("part2.attention", ".t").slice(1)];
  const having = (elements, name) => elements.findIndex((element) => element.classList.contains(name));
  each("tokens", "a")[0].click();
  seen.chosen = { focus: tokens.indexOf(page().activeElement), place: places.findIndex((place) => place.selected),
    path: having(rows, "chosen"), gate: having(headings, "chosen"), query: having(queries, "current") };
  seen.unknown = [places[1], rows[1].cells[0], headings[1]].map((element) => element.textContent);
  seen.marked = [...page().querySelectorAll("#tokens [data-unknown], [id^=part2] :is(.keys, .signed) [data-unknown]")].map((t) => t.textContent);
  seen.heaviest = queries.map((query) => (send(query, "mouseenter"), tip().textContent.split(" ")[0]));

  send(gates[2], "keydown", "Enter");
  [seen.gateTip, seen.unit] = [tip().textContent, each("part2.gates", "select")[1].value];

  send(tokens[0], "keydown", "ArrowDown");
  const down = page().activeElement;
  send(down, "focus"); // A window with no screen sends none itself.
  const tabStops = [...tokens.keys()].filter((t) => tokens[t].tabIndex === 0);
  send(down, "keydown", "ArrowUp");
  seen.lines = { down: tokens.indexOf(down), up: tokens.indexOf(page().activeElement), tabStops };

  const shown = () => [each("part2.gates", "select")[1].value, each("part2.gates", "tbody")[0].textContent];
  seen.atFirst = shown();
  const unit = each("part2.gates", "select")[1];
  unit.selectedIndex = (unit.selectedIndex + 1) % unit.length;
  ["input", "change"].forEach((type) => send(unit, type));
  frame.contentWindow.location.assign("other.html");
  await loaded();
  history.back();
  await loaded();
  seen.afterBack = shown();
}

function translator(seen) {
  const queries = each("alignment", ".queries .t");
  const [last, source] = [queries.at(-1), each("alignment", ".keys").at(-1)];
  last.click();
  [seen.source, seen.context] = each("next_word", ".source, .context").map((line) => line.textContent);
  seen.covered = ["center", "end"].map((block) => {
    last.scrollIntoView({ block });
    send(last, "mouseenter");
    return box(tip()).top < box(source).bottom && box(tip()).bottom > box(source).top;
  });
}

loaded().then(async () => {
  const seen = {};
  try {
    layout(seen);
    await (page().getElementById("alignment") ? translator : languageModel)(seen);
  } catch (error) {
    seen.error = error.stack;
  }
  document.body.replaceChildren(encodeURIComponent(JSON.stringify(seen)));
});
