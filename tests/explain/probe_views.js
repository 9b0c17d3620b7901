// Uses the page in each frame as a reader would, and leaves what it saw for test_browser.py.
let page;
const each = (selector, root = page) => [...root.querySelectorAll(selector)];
const texts = (selector, root) => each(selector, root).map((element) => element.innerText ?? element.textContent);
const box = (element) => element.getBoundingClientRect();
const cells = (table) => [...table.rows].map((row) => [...row.cells].slice(1).map((cell) => cell.innerText));
const point = (token) => (token.dispatchEvent(new MouseEvent("mouseenter")), page.getElementById("tip"));
const colour = (element, name) => getComputedStyle(element)[name].match(/[\d.]+/g).map(Number);

// Where an element's letters are, which may be outside its own box.
function letters(element) {
  const range = page.createRange();
  range.selectNodeContents(element);
  return box(range);
}

function ownText() {
  const [paragraph] = each("#tokens .text p");
  const lines = Math.round(box(paragraph).height / parseFloat(getComputedStyle(paragraph).lineHeight));
  return { shown: paragraph.innerText, lines, widths: each("#tokens .t").map((token) => box(token).width) };
}

const probes = {
  bytes() {
    const menus = each("#attention select");
    const [canvas] = each(".square canvas");
    point(each("#attention .t")[5]);
    const heads = [[1, 2], [0, 1]].map((choice) => {
      menus.forEach((menu, k) => (menu.value = choice[k]));
      menus[0].dispatchEvent(new Event("input", { bubbles: true }));
      const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
      const shades = each("#attention .t").map((t) => +t.style.getPropertyValue("--v"));
      return [shades, [...pixels].filter((_, k) => k % 4 === 3)];
    });
    return {
      ...ownText(), heads, options: menus.map((menu) => menu.length), map: texts("#embeddings .narrow text"),
      lens: cells(each("#lens table")[0]), lensScale: texts("#lens .legend:has(.ramp)")[0],
      patching: each("#patching table").map(cells),
    };
  },

  paths: () => ({ ...ownText(), backoff: texts("#backoff")[0] }),

  circuit() {
    const [square, rows, columns] = [box(each(".square canvas")[0]), each(".rows bdi"), each(".columns bdi")];
    const offsets = [box(rows[0]).top - square.top, box(rows.at(-1)).bottom - square.bottom,
      box(columns[0]).left - square.left, box(columns.at(-1)).right - square.right];
    const attended = (n) => {
      each("#attention button")[n].click();
      return each("#attention .t").slice(1).map((token) => point(token).textContent.split(" ")[0]);
    };
    return {
      text: texts("#attention")[0], letters: texts("#attention button"), rows: texts(".rows bdi"),
      columns: texts(".columns bdi"), misaligned: Math.max(...offsets.map(Math.abs)),
      previous: attended(1), induction: attended(2).slice(3, 5),
    };
  },

  compare: () => ({
    cards: texts("#table tbody tr"),
    headings: each("#table td").map((cell) => getComputedStyle(cell, "::before").content),
    rightmost: Math.max(...each("td").map((cell) => letters(cell).right)),
    tallest: Math.max(...each("tbody tr").map((row) => box(row).height)),
    unknown: each("#differences td:has(small)").map((cell) => [texts("b", cell.parentNode)[0], cell.dataset.heading]),
  }),

  long() {
    point(each("#tokens .t")[1]);
    const labels = each("#alignment .narrow text");
    const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    return {
      gaps: each(".bars bdi").map((name) => letters(name.nextSibling).left - letters(name).right),
      labels: labels.map((label) => label.textContent),
      overlaps: labels.filter((a) => labels.some((b) => a !== b && overlap(box(a), box(b)))).map((a) => a.textContent),
    };
  },
};

addEventListener("load", () => {
  const seen = {};
  try {
    for (const frame of each("iframe", document)) {
      page = frame.contentDocument;
      const shaded = each('mark, .grid td[style="--v:1.00"]');
      seen[frame.id] = {
        ...probes[frame.id](),
        errors: frame.contentWindow.errors,
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        contrasts: shaded.map((element) => [colour(element, "color"), colour(element, "backgroundColor")]),
      };
    }
  } catch (error) {
    seen.error = error.stack;
  }
  document.body.replaceChildren(encodeURIComponent(JSON.stringify(seen)));
});
