// Uses a transformer's views as a reader would, and leaves what it saw for test_browser.py.
addEventListener("load", () => {
  const each = (selector) => [...document.querySelectorAll(selector)];
  const menus = each("#attention select");
  const [canvas] = each("#attention canvas");
  const seen = { errors, options: menus.map((menu) => menu.length) };

  each("#attention .t")[5].dispatchEvent(new MouseEvent("mouseenter"));
  seen.heads = [[1, 2], [0, 1]].map((choice) => {
    menus.forEach((menu, k) => (menu.value = choice[k]));
    menus[0].dispatchEvent(new Event("input", { bubbles: true }));
    const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
    const shades = each("#attention .t").map((t) => +t.style.getPropertyValue("--v"));
    return [shades, [...pixels].filter((_, k) => k % 4 === 3)];
  });

  seen.lens = each("#lens tr").map((row) => [...row.cells].slice(1).map((cell) => cell.textContent));
  seen.overflow = document.documentElement.scrollWidth - document.documentElement.clientWidth;
  document.body.replaceChildren(encodeURIComponent(JSON.stringify(seen)));
});
