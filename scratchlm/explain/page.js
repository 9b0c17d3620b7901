// The interactive views. Each reads the JSON in its section, and sets only text, never markup.
"use strict";

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

const all = (section, selector) => [...section.querySelectorAll(selector)];
const probability = (logProb) => (logProb === null ? 0 : Math.exp(logProb));
const shown = (p) => (p === 0 ? "0" : p < 1e-4 ? p.toExponential(2) : p.toPrecision(3));

const named = (token) => token.dataset.name;
const upTo = (n) => [...Array(n).keys()];

// One row of a bar chart: a name, a number and a bar.
function bar(name, value, className = "") {
  const fill = make("i", className);
  fill.style.setProperty("--v", Math.min(value, 1));
  return [make("bdi", className, name), make("span", className, shown(value)), fill];
}

// Rows for the alternatives, and for the text's own token, which comes first in both lists.
function bars([own, ...words], [ownProb, ...probs], ownName) {
  const rows = words.map((word, k) => [word, probs[k]]).filter(([, p]) => p > 0);
  if (!rows.some(([word]) => word === own)) rows.push([own, ownProb]);
  return rows.flatMap(([word, p]) => (word === own ? bar(ownName, p, "actual") : bar(word, p)));
}

const tip = make("div");
Object.assign(tip, { id: "tip", hidden: true });
tip.setAttribute("role", "tooltip");
document.body.append(tip);
let described = null;

function placeTip() {
  if (!described) return;
  const at = described.getBoundingClientRect();
  // A translation's source, which is above it, has to stay in sight.
  const source = described.closest(".pairs .queries")?.previousElementSibling;
  const above = (source ?? described).getBoundingClientRect().top - tip.offsetHeight - 6;
  const fitsBelow = at.bottom + tip.offsetHeight + 8 < innerHeight;
  const right = document.documentElement.clientWidth - tip.offsetWidth - 8;
  tip.style.left = `${Math.max(Math.min(at.left, right), 0)}px`;
  tip.style.top = `${fitsBelow || above < 0 ? at.bottom + 6 : above}px`;
  tip.hidden = at.bottom < 0 || at.top > innerHeight;
}

function showTip(token, ...contents) {
  hideTip();
  described = token;
  token.setAttribute("aria-describedby", "tip");
  tip.replaceChildren(...contents);
  tip.hidden = false;
  placeTip();
}

function hideTip() {
  described?.removeAttribute("aria-describedby");
  described = null;
  tip.hidden = true;
}

addEventListener("scroll", placeTip, true);
addEventListener("keydown", (event) => event.key === "Escape" && hideTip());

// Each widget returns a function that moves its view to token t. They are kept by their text.
const movers = {};
const choose = (data, t) => movers[data.text].forEach((move) => move(t));

// Mark the t-th of some elements, and scroll its own box to it. The page itself stays still.
function mark(elements, t) {
  elements.forEach((element, i) => element.classList.toggle("chosen", i === t));
  const box = elements[t]?.closest(".scroll");
  if (!box) return;
  const [inner, outer] = [elements[t], box].map((element) => element.getBoundingClientRect());
  box.scrollBy(inner.x + inner.width / 2 - outer.x - outer.width / 2, inner.y - outer.y - outer.height / 2);
}

// The token that is nearest to this one in the line below it (step 1) or above it (step -1).
function inNextLine(tokens, t, step) {
  // A token that runs over the end of a line has a box in each line.
  const box = (i) => [...tokens[i].getClientRects()].reduce((a, b) => (b.width > a.width ? b : a));
  const sameLine = (i, j) => Math.abs(box(i).y - box(j).y) < box(i).height / 2;
  const distance = (i) => Math.abs(box(i).left + box(i).right - box(t).left - box(t).right);
  let first = t;
  while (tokens[first] && sameLine(first, t)) first += step;
  let best = first;
  for (let i = first; tokens[i] && sameLine(i, first); i += step) if (distance(i) < distance(best)) best = i;
  return best;
}

// Call back on hover or focus. The text is one stop for Tab, which returns to the token that was
// left, and the arrow keys move within it. A click, a tap or Enter chooses a token.
function onPoint(tokens, data, callback) {
  const stopAt = (t) => tokens.forEach((token, i) => (token.tabIndex = i === t ? 0 : -1));
  stopAt(0);
  tokens.forEach((token, t) => {
    token.onmouseenter = () => callback(t, token);
    token.onfocus = () => (stopAt(t), callback(t, token));
    token.onclick = () => (choose(data, t), callback(t, token));
    token.onmouseleave = token.onblur = () => described === token && hideTip();
    token.onkeydown = (event) => {
      if (event.key === "Enter") return token.click();
      const [along, down] = [{ ArrowLeft: -1, ArrowRight: 1 }[event.key], { ArrowUp: -1, ArrowDown: 1 }[event.key]];
      const next = tokens[down ? inNextLine(tokens, t, down) : t + along];
      if (!next) return;
      event.preventDefault();
      next.focus();
    };
  });
}

// Shade the keys of the query that is pointed at. `row(t)` gives its pairs of key and per cent,
// largest first. The function that this returns shades them for any query, or for the last again.
function shadeOnPoint(section, data, row) {
  const keys = all(section, ".keys .t");
  const queries = all(section, ".queries .t[tabindex]");
  let current = Math.min(8, Math.floor(queries.length / 2));
  function shade(t = current) {
    if (t >= queries.length) return;
    current = t;
    const weights = row(t);
    keys.forEach((key) => key.removeAttribute("style"));
    weights.forEach(([j, percent]) => keys[j].style.setProperty("--v", percent / weights[0][1]));
    queries.forEach((query, i) => query.classList.toggle("current", i === t));
  }
  onPoint(queries, data, (t, token) => {
    shade(t);
    const names = row(t).slice(0, 4).map(([j, percent]) => `${named(keys[j])} ${+percent.toPrecision(2)}%`);
    showTip(token, make("p", "", names.join(" · ")));
  });
  shade();
  return shade;
}

const widgets = {
  surprise(section, data) {
    const tokens = all(section, ".t");
    for (const link of all(section, "a[data-token]")) {
      link.onclick = (event) => {
        event.preventDefault();
        choose(data, +link.dataset.token);
        tokens[link.dataset.token].focus();
      };
    }
    onPoint(tokens, data, (t, token) => {
      const [logProb] = data.logProbs[t];
      const bits = logProb === null ? "∞" : (Math.max(-logProb, 0) / Math.LN2).toFixed(1);
      const branching = logProb === null ? "∞" : Math.exp(-logProb).toFixed(1);
      const scored = token.hasAttribute("data-unknown") ? `, as ${data.words[t][0]}` : "";
      const contents = [
        make("p", "", make("code", "", make("b", "", scored ? token.textContent : named(token))), scored,
          `: ${data.measure} ${shown(probability(logProb))}`),
        make("p", "", `surprise ${bits} bits, branching factor ${branching}`),
        make("div", "bars", ...bars(data.words[t], data.logProbs[t].map(probability), data.marked[t])),
      ];
      if (data.shares) {
        const rows = data.parts.flatMap((part, k) => bar(part, data.shares[t][k]));
        contents.push(make("p", "", "Share of the probability:"), make("div", "bars", ...rows));
      }
      showTip(token, ...contents);
    });
    return (t) => mark(tokens, t);
  },

  nextWord(section, data) {
    const [place, slider, output] = all(section, "select, input, output");
    section.oninput = () => {
      const t = place.selectedIndex;
      const k = slider.valueAsNumber;
      const temperature = data.temperatures[k];
      const highest = data.logProbs[t][1];
      // logZ sums over the whole vocabulary, so these are true probabilities.
      const probs = data.logProbs[t].map((x) =>
        x === null ? 0 : Math.exp((x - highest) / temperature - data.logZ[t][k]));
      const rest = Math.max(probs.slice(1).reduce((left, p) => left - p, 1), 0);
      // A translator starts again at each sentence, and reads that sentence's source.
      const reading = data.starts.findLastIndex((start) => start <= t);
      const first = Math.max(t - 12, data.starts[reading]);
      const before = [first > data.starts[reading] ? "…" : "(start)", ...data.marked.slice(first, t)];
      section.querySelector(".source").textContent = data.sources.length ? `Source: ${data.sources[reading]}` : "";
      output.value = temperature;
      slider.setAttribute("aria-valuetext", temperature);
      section.querySelector(".context").textContent = [...before, "___"].join(" ");
      section.querySelector(".bars").replaceChildren(...bars(data.words[t], probs, data.marked[t]));
      section.querySelector(".legend").textContent =
        `exp(entropy) is ${data.expEntropy[t][k].toFixed(1)}. Beyond the likeliest ${probs.length - 1} ` +
        `lies a probability of ${rest.toFixed(3)}. The text's own token is in bold.`;
    };
    function move(t) {
      place.selectedIndex = t;
      section.oninput();
    }
    place.onchange = () => choose(data, place.selectedIndex);
    move(Math.min(3, place.length - 1));
    return move;
  },

  gates(section, data) {
    const [layer, unit, colour] = all(section, "select");
    const tokens = all(section, ".t");
    const levels = atob(data.levels); // Its axes are name, layer, unit and time.
    const fill = (select, names) => select.replaceChildren(...names.map((name) => new Option(name)));
    const steps = section.querySelector(".steps");
    const headings = tokens.map((token) => make("th", "", named(token)));
    steps.createTHead().append(make("tr", "", make("th"), ...headings));
    const body = steps.createTBody();

    // One unit's values over time, between -1 and 1, and the factor that gives their real size.
    function series(n) {
      const [l, u] = [layer.selectedIndex, unit.selectedIndex];
      const start = ((n * layer.length + l) * unit.length + u) * tokens.length;
      const level = (t) => levels.charCodeAt(start + t);
      const values = tokens.map((_, t) => (data.isGate[n] ? level(t) / 254 : level(t) / 127 - 1));
      return [values, data.scales[n][l][u]];
    }

    function row(name, n) {
      const [values, scale] = series(n);
      const height = (value) => `${data.isGate[n] ? 100 * value : 50 * (value + 1)}%`;
      const cells = values.map((value) => {
        const cell = make("td", value < 0 ? "below" : "", (value * scale).toFixed(scale > 10 ? 0 : scale > 1 ? 1 : 2));
        cell.style.setProperty("--from", height(Math.min(value, 0)));
        cell.style.setProperty("--to", height(Math.max(value, 0)));
        return cell;
      });
      return make("tr", "", make("th", "", name), ...cells);
    }

    section.oninput = (event) => {
      if (event.target === layer) {
        fill(unit, data.units[layer.selectedIndex]);
        unit.value = data.mostVaried[layer.selectedIndex];
      }
      body.replaceChildren(...data.names.map(row));
      const [values, scale] = series(colour.selectedIndex);
      tokens.forEach((token, t) => {
        token.style.setProperty("--v", Math.abs(values[t]));
        token.classList.toggle("below", values[t] < 0);
      });
      section.querySelector(".legend").replaceChildren(`${colour.value}: 0 `, make("span", "ramp"), ` ${scale}`,
        data.isGate[colour.selectedIndex] ? "" : ". Blue and italic is below 0.");
    };
    fill(layer, [...data.units.keys()]);
    fill(colour, data.names);
    colour.selectedIndex = data.names.length - 1;
    section.oninput({ target: layer });
    onPoint(tokens, data, (t, token) => showTip(token, ...[...body.rows].map(({ cells }) =>
      make("p", "", `${cells[0].textContent}: ${cells[t + 1].textContent}`))));
    return (t) => [headings, tokens].forEach((elements) => mark(elements, t));
  },

  attention(section, data) {
    return shadeOnPoint(section, data, (t) => data.rows[t]);
  },

  backoff: (section) => (t) => mark(all(section, "tbody tr"), t),

  lens: (section) => (t) => mark(all(section, "thead th").slice(1), t),

  heads(section, data) {
    const [layer, head] = all(section, "select");
    const [buttons, keys] = [all(section, "button"), all(section, ".t")];
    const levels = atob(data.levels); // For each layer and head, the rows of a lower triangle.
    const triangle = (n) => (n * (n + 1)) / 2;
    const level = (n, t, j) => levels.charCodeAt(n * triangle(keys.length) + triangle(t) + j);
    const picked = () => layer.selectedIndex * head.length + head.selectedIndex;
    layer.append(...data.largest.map((_, n) => new Option(n)));
    head.append(...data.largest[0].map((_, n) => new Option(n)));

    // The weights of the n-th head among the first `size` tokens, a pixel for each.
    function draw(canvas, n, size) {
      const image = new ImageData(size, size);
      for (const t of upTo(size)) {
        for (const j of upTo(t + 1)) image.data.set([31, 132, 214, level(n, t, j)], 4 * (t * size + j));
      }
      Object.assign(canvas, { width: size, height: size }).getContext("2d").putImageData(image, 0, 0);
    }

    // Row 0 is that of the start, so row t + 1 is that of the text's token t.
    const shade = shadeOnPoint(section, data, (t) => {
      const weight = (j) => level(picked(), t + 1, j);
      const largest = data.largest[layer.selectedIndex][head.selectedIndex][t + 1];
      const order = upTo(t + 2).sort((i, j) => weight(j) - weight(i) || (j === largest) - (i === largest));
      return order.filter(weight).map((j) => [j, 100 * (weight(j) / 255) ** 2]);
    });
    for (const axis of all(section, ".rows, .columns")) axis.append(...keys.map((key) => make("bdi", "", named(key))));
    section.style.setProperty("--tokens", keys.length);
    section.oninput = () => {
      draw(section.querySelector(".square canvas"), picked(), keys.length);
      buttons.forEach((button, n) => button.setAttribute("aria-pressed", n === picked()));
      shade();
    };
    buttons.forEach((button, n) => {
      draw(button.firstChild, n, Math.min(keys.length, 20));
      button.onclick = () => {
        [layer.value, head.value] = [Math.floor(n / head.length), n % head.length];
        section.oninput();
      };
    });
    section.oninput();
    return shade;
  },
};

for (const script of all(document, "script[data-widget]")) {
  const data = JSON.parse(script.textContent);
  (movers[data.text] ??= []).push(widgets[script.dataset.widget](script.closest("section"), data));
}

// A patch before the texts differ changes nothing, so a narrow page shows the last tokens first.
document.querySelector("h3 + .legend + .scroll")?.scrollTo(1e6, 0);

// After Back, a browser puts the reader's choices into the controls, and sends no event for that.
// The views start from their defaults, so the controls must too.
for (const control of all(document, "select, input")) control.setAttribute("autocomplete", "off");

// In a notebook, the page is in a frame. Grow that to fit, and keep links from leaving it.
if (window.frameElement) {
  const fit = () => (frameElement.style.height = `${Math.max(document.body.scrollHeight, 320)}px`);
  new ResizeObserver(fit).observe(document.body);
}
if (location.protocol === "about:") {
  for (const link of all(document, "nav a")) {
    link.onclick = (event) => {
      event.preventDefault();
      document.getElementById(link.getAttribute("href").slice(1)).scrollIntoView();
    };
  }
}
