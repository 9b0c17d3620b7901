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

// One row of a bar chart: a name, a number and a bar.
function bar(name, value, className = "") {
  const fill = make("i", className);
  fill.style.setProperty("--v", Math.min(value, 1));
  return [make("bdi", className, name), make("span", className, shown(value)), fill];
}

// Rows for the alternatives, and for the text's own token, which comes first in both lists.
function bars([own, ...words], [ownProb, ...probs]) {
  const rows = words.map((word, k) => [word, probs[k]]).filter(([, p]) => p > 0);
  if (!rows.some(([word]) => word === own)) rows.push([own, ownProb]);
  return rows.flatMap(([word, p]) => bar(word, p, word === own ? "actual" : ""));
}

const tip = make("div");
Object.assign(tip, { id: "tip", hidden: true });
tip.setAttribute("role", "tooltip");
document.body.append(tip);
let described = null;

function placeTip() {
  if (!described) return;
  const at = described.getBoundingClientRect();
  const fitsBelow = at.bottom + tip.offsetHeight + 8 < innerHeight;
  const right = document.documentElement.clientWidth - tip.offsetWidth - 8;
  tip.style.left = `${Math.max(Math.min(at.left, right), 0)}px`;
  tip.style.top = `${fitsBelow ? at.bottom + 6 : Math.max(at.top - tip.offsetHeight - 6, 0)}px`;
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

// Call back on hover or focus. The text is one stop for Tab, and the arrow keys move within it.
function onPoint(tokens, callback) {
  tokens.forEach((token, t) => {
    token.tabIndex = t ? -1 : 0;
    token.onmouseenter = token.onfocus = () => callback(t, token);
    token.onmouseleave = token.onblur = () => described === token && hideTip();
    token.onkeydown = (event) => {
      const next = tokens[t + { ArrowLeft: -1, ArrowRight: 1 }[event.key]];
      if (!next) return;
      event.preventDefault();
      next.focus();
    };
  });
}

// Shade the keys of the query that is pointed at. `row(t)` gives its pairs of key and per cent.
// The function that this returns shades them again, for the last such query.
function shadeOnPoint(section, row) {
  const keys = all(section, ".keys .t");
  const queries = all(section, ".queries .t[tabindex]");
  let asked = Math.min(8, Math.floor(queries.length / 2));
  function shade() {
    const most = Math.max(...row(asked).map(([, percent]) => percent));
    keys.forEach((key) => key.removeAttribute("style"));
    row(asked).forEach(([j, percent]) => keys[j].style.setProperty("--v", percent / most));
    queries.forEach((query, i) => query.classList.toggle("asked", i === asked));
  }
  onPoint(queries, (t, token) => {
    asked = t;
    shade();
    const largest = [...row(t)].sort((a, b) => b[1] - a[1]).slice(0, 4);
    const names = largest.map(([j, percent]) => `${keys[j].textContent} ${percent}%`);
    showTip(token, make("p", "", names.join(" · ") || "No weight reaches 1%."));
  });
  return shade;
}

const widgets = {
  surprise(section, data) {
    onPoint(all(section, ".t"), (t, token) => {
      const [logProb] = data.logProbs[t];
      const bits = logProb === null ? "∞" : (Math.max(-logProb, 0) / Math.LN2).toFixed(1);
      const branching = logProb === null ? "∞" : Math.exp(-logProb).toFixed(1);
      const scored = token.hasAttribute("data-unknown") ? `, as ${data.words[t][0]}` : "";
      const contents = [
        make("p", "", make("code", "", make("b", "", token.textContent)), scored,
          `: ${data.measure} ${shown(probability(logProb))}`),
        make("p", "", `surprise ${bits} bits, branching factor ${branching}`),
        make("div", "bars", ...bars(data.words[t], data.logProbs[t].map(probability))),
      ];
      if (data.shares) {
        const rows = data.parts.flatMap((part, k) => bar(part, data.shares[t][k]));
        contents.push(make("p", "", "Share of the probability:"), make("div", "bars", ...rows));
      }
      showTip(token, ...contents);
    });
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
      const before = data.words.slice(Math.max(t - 12, 0), t).map(([word]) => word);
      output.value = temperature;
      slider.setAttribute("aria-valuetext", temperature);
      section.querySelector(".context").textContent = [t > 12 ? "…" : "(start)", ...before, "___"].join(" ");
      section.querySelector(".bars").replaceChildren(...bars(data.words[t], probs));
      section.querySelector(".legend").textContent =
        `exp(entropy) is ${data.expEntropy[t][k].toFixed(1)}. Beyond the likeliest ${probs.length - 1} ` +
        `lies a probability of ${rest.toFixed(3)}. The text's own token is in bold.`;
    };
    place.selectedIndex = Math.min(3, place.length - 1);
    section.oninput();
  },

  gates(section, data) {
    const [layer, unit, colour] = all(section, "select");
    const tokens = all(section, ".t");
    const levels = atob(data.levels); // Its axes are name, layer, unit and time.
    const fill = (select, names) => select.replaceChildren(...names.map((name) => new Option(name)));
    const steps = section.querySelector(".steps");
    steps.createTHead().append(make("tr", "", make("th"), ...tokens.map((t) => make("th", "", t.textContent))));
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
        unit.value = data.busiest[layer.selectedIndex];
      }
      body.replaceChildren(...data.names.map(row));
      const [values, scale] = series(colour.selectedIndex);
      tokens.forEach((token, t) => {
        token.style.setProperty("--v", Math.abs(values[t]));
        token.classList.toggle("below", values[t] < 0);
        token.title = (values[t] * scale).toFixed(2);
      });
      section.querySelector(".legend").replaceChildren(`${colour.value}: 0 `, make("span", "ramp"), ` ${scale}`,
        data.isGate[colour.selectedIndex] ? "" : ". Blue and italic is below 0.");
    };
    fill(layer, [...data.units.keys()]);
    fill(colour, data.names);
    colour.selectedIndex = data.names.length - 1;
    section.oninput({ target: layer });
  },

  attention(section, data) {
    shadeOnPoint(section, (t) => data.rows[t])();
  },

  heads(section, data) {
    const [layer, head] = all(section, "select");
    const canvas = section.querySelector("canvas");
    const size = canvas.width;
    const levels = atob(data.levels); // For each layer and head, the rows of a lower triangle.
    const triangle = (n) => (n * (n + 1)) / 2;
    const level = (t, j) => levels.charCodeAt(
      (layer.selectedIndex * head.length + head.selectedIndex) * triangle(size) + triangle(t) + j);
    const upTo = (n) => [...Array(n).keys()];
    layer.append(...upTo(data.layers).map((n) => new Option(n)));
    head.append(...upTo(data.heads).map((n) => new Option(n)));
    const shade = shadeOnPoint(section, (t) =>
      upTo(t + 1).map((j) => [j, Math.round(100 * (level(t, j) / 255) ** 2)]).filter(([, percent]) => percent));
    section.oninput = () => {
      const image = new ImageData(size, size);
      for (const t of upTo(size)) {
        for (const j of upTo(t + 1)) image.data.set([31, 132, 214, level(t, j)], 4 * (t * size + j));
      }
      canvas.getContext("2d").putImageData(image, 0, 0);
      shade();
    };
    section.oninput();
  },
};

for (const script of all(document, "script[data-widget]")) {
  widgets[script.dataset.widget](script.closest("section"), JSON.parse(script.textContent));
}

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
