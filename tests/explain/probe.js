// Uses a page as a reader would, and leaves what it saw in the document for test_browser.py.
addEventListener("load", () => {
  const one = (id, selector) => document.getElementById(id).querySelector(selector);
  const each = (id, selector) => [...document.getElementById(id).querySelectorAll(selector)];
  const texts = (id, selector) => each(id, selector).map((element) => element.textContent);
  const set = (control, value) => {
    control.value = value;
    control.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const seen = { errors, title: document.title, tokens: texts("tokens", ".t") };

  const tokens = each("tokens", ".t");
  tokens[1].dispatchEvent(new MouseEvent("mouseenter"));
  seen.hovered = one("tip", "p").parentNode.textContent;
  tokens[1].dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }));
  seen.focused = tokens.indexOf(document.activeElement);
  tokens[2].dispatchEvent(new FocusEvent("focus")); // A window with no screen sends none itself.
  seen.alternatives = texts("tip", "bdi");
  dispatchEvent(new KeyboardEvent("keydown", { key: "Escape" }));
  seen.dismissed = document.getElementById("tip").hidden;

  one("next_word", "select").selectedIndex = 2;
  seen.tempered = [0, 4, 9, 15].map((k) => {
    set(one("next_word", "input"), k);
    return [+one("next_word", "output").value, texts("next_word", ".bars span").map(Number)];
  });

  const [layer, unit] = each("part2.gates", "select");
  set(layer, 1);
  set(unit, 3);
  seen.gates = each("part2.gates", "tbody tr").map((row) => [...row.cells].map((c) => c.textContent));

  each("part2.attention", ".t")[5].dispatchEvent(new MouseEvent("mouseenter"));
  seen.shades = each("part2.attention", ".t").map((t) => +t.style.getPropertyValue("--v"));

  const colour = (element, name) => getComputedStyle(element)[name].match(/[\d.]+/g).map(Number);
  tokens[0].style.setProperty("--v", 1);
  const heaviest = each("part2.attention", ".t")[seen.shades.indexOf(1)];
  const paper = colour(document.body, "backgroundColor");
  seen.paper = paper;
  seen.contrasts = [
    ...[tokens[0], heaviest].map((t) => [colour(t, "color"), colour(t, "backgroundColor")]),
    ...[...document.querySelectorAll("svg text")].map((text) => [colour(text, "fill"), paper]),
    ...["a", ".legend"].map((s) => [colour(document.querySelector(s), "color"), paper]),
  ];
  seen.fetched = performance.getEntriesByType("resource").map((entry) => entry.name);
  seen.overflow = document.documentElement.scrollWidth - document.documentElement.clientWidth;

  const frame = document.querySelector("iframe");
  seen.framed = frame.contentDocument.querySelectorAll(".bars i").length;
  document.body.replaceChildren(encodeURIComponent(JSON.stringify(seen)));
});
