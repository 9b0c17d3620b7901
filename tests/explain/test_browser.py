"""A page in headless Chromium, light and dark."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest

import scratchlm
from scratchlm.explain import explain
from scratchlm.explain.markup import label
from tests.explain.helpers import MARKUP, PAIRS, TRAIN

CHROMIUM = shutil.which("chromium")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]
CATCH_ERRORS = "<script>const errors = []; onerror = (message) => errors.push(message);</script>"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")


def luminance(colour):
    """As the Web Content Accessibility Guidelines define it."""
    c = np.array(colour[:3]) / 255
    return np.where(c <= 0.04045, c / 12.92, ((c + 0.055) / 1.055) ** 2.4) @ [
        0.2126,
        0.7152,
        0.0722,
    ]


def use(page, script, folder, is_dark=False, more=""):
    """Open a page, and return what a script that uses it as a reader would has seen."""
    probe = Path(__file__).with_name(script).read_text("utf-8")
    html = page.html().replace("<body>", f"<body>{CATCH_ERRORS}")
    html = html.replace("</body>", f"{more}<script>{probe}</script>")
    (folder / "page.html").write_text(html, "utf-8")
    return dump(folder, f"--blink-settings=preferredColorScheme={int(not is_dark)}")


def use_on_a_phone(page, folder):
    """Let probe_phone.js use a page in a frame 390 pixels wide, which it can also navigate."""
    page.save(folder / "inner.html")
    (folder / "other.html").write_text("<p>Elsewhere")
    probe = Path(__file__).with_name("probe_phone.js").read_text("utf-8")
    frame = '<iframe src="inner.html" style="width:390px;height:500px;border:0"></iframe>'
    html = f'<!doctype html><meta charset="utf-8"><body>{frame}<script>{probe}</script>'
    (folder / "page.html").write_text(html, "utf-8")
    flags = ["--allow-file-access-from-files", "--virtual-time-budget=20000", "--hide-scrollbars"]
    return dump(folder, *flags)


def dump(folder, *flags):
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={folder / 'profile'}", "--dump-dom"]
    command += ["--window-size=600,800", *flags]
    done = subprocess.run(
        [*command, (folder / "page.html").as_uri()],
        capture_output=True,
        encoding="utf-8",
        timeout=300,
        check=True,
    )
    return json.loads(unquote(re.search(r"<body>(%7B[^<]*)", done.stdout)[1]))


@pytest.mark.parametrize("is_dark", [False, True])
def test_a_reader_sees_the_models_numbers(is_dark, tmp_path):
    corpus = scratchlm.Corpus.from_text(MARKUP, scratchlm.Tokenizer("whitespace"))
    neural = scratchlm.AttentionModel(corpus.vocabulary, hidden=5, layers=2, window=3)
    for parameter in neural.distinct_parameters().values():
        parameter.value *= 4  # So that units and words differ by more than the rounding.
    model = scratchlm.mix([scratchlm.train_ngram(corpus, smoothing="witten-bell"), neural])
    page = explain(model, MARKUP, name="<b>")
    seen = use(page, "probe.js", tmp_path, is_dark, page["next_word"]._repr_html_())

    assert (seen["errors"], seen["fetched"], seen["title"]) == ([], [], "<b> (mixture)")
    assert seen["tokens"] == [*map(label, MARKUP.split()), "</s>"]
    assert seen["overflow"] == 0
    assert seen["framed"] >= 10

    tokens = page["tokens"]
    assert f"probability {np.exp(tokens.log_probs[1]):#.3g}" in seen["hovered"]
    assert f"branching factor {tokens.branching_factors[1]:.1f}" in seen["hovered"]
    assert seen["alternatives"][:5] == list(map(label, tokens.alternatives[2][:5]))
    assert (seen["focused"], seen["dismissed"]) == (2, True)

    assert [temperature for temperature, _ in seen["tempered"]] == [0.1, 0.5, 1, 5]
    for temperature, shown in seen["tempered"]:
        expected = np.sort(page["next_word"].probs(2, temperature))[::-1]
        np.testing.assert_allclose(shown[:10], expected[:10], rtol=0.006)

    assert [row[0] for row in seen["gates"]] == ["forget gate", "input gate", "output gate", "cell"]
    for name, *shown in seen["gates"]:
        expected = page["part2.gates"].values[name.replace(" ", "_")][1, :, 3]
        tolerance = 0.01 if np.abs(expected).max() <= 1 else 0.1
        np.testing.assert_allclose(np.array(shown, float), expected, atol=tolerance)

    weights = page["part2.attention"].weights[4]
    np.testing.assert_allclose(seen["shades"][:-1], weights / weights.max(), atol=0.03)

    assert (luminance(seen["paper"]) < 0.5) == is_dark
    assert len(seen["contrasts"]) > 30
    for pair in seen["contrasts"]:
        low, high = sorted(map(luminance, pair))
        assert (high + 0.05) / (low + 0.05) >= 4.5, pair


def test_a_reader_picks_a_head_and_sees_each_layers_guess(tmp_path):
    corpus = scratchlm.Corpus.from_text(MARKUP, scratchlm.Tokenizer("whitespace"))
    model = scratchlm.TransformerModel(corpus.vocabulary, hidden=12, layers=2, heads=3)
    for parameter in model.distinct_parameters().values():
        parameter.value *= 2  # So that the heads differ by more than the rounding.
    page = explain(model, MARKUP)
    seen = use(page, "probe_heads.js", tmp_path)

    assert (seen["errors"], seen["overflow"], seen["options"]) == ([], 0, [2, 3])
    for (layer, head), (shades, square) in zip([(1, 2), (0, 1)], seen["heads"], strict=True):
        weights = page["attention"].weights[layer, head]
        np.testing.assert_allclose(shades[:-1], weights[4] / weights[4].max(), atol=0.04)
        np.testing.assert_allclose((np.array(square) / 255) ** 2, weights.ravel(), atol=0.005)
    lens = page["lens"]
    assert seen["lens"] == [list(map(label, row)) for row in [lens.tokens, *lens.guesses]]


def assert_fits_a_phone(seen):
    assert "error" not in seen, seen["error"]
    assert seen["overflow"] == 0
    assert seen["plotsEndAt"] <= 390
    assert seen["smallestLabel"] >= 10


def test_a_reader_moves_through_a_page_on_a_phone(ngram, attention, tmp_path):
    page = explain(scratchlm.mix([ngram, attention]), f"the zebra sat\n{TRAIN}")
    seen = use_on_a_phone(page, tmp_path)
    assert_fits_a_phone(seen)
    assert seen["pathsOverflow"] == 0
    assert f"has {len(page['tokens'].tokens)} rows" in seen["cue"]

    worst = int(page["tokens"].log_probs.argmin())
    assert seen["chosen"] == dict.fromkeys(["focus", "place", "path", "gate", "query"], worst)
    assert seen["unknown"] == ["1: zebra→<unk>", *["zebra→<unk>"] * 2]
    assert seen["marked"] == ["zebra"] * 3
    heaviest = page["part2.attention"].weights.argmax(axis=1)
    keys = [key.replace("zebra", "zebra→<unk>") for key in page["part2.attention"].keys]
    assert seen["heaviest"] == [keys[j] for j in heaviest]

    forget = page["part2.gates"].values["forget_gate"][0, 2, int(seen["unit"])]
    assert float(re.search(r"forget gate: ([\d.]+)", seen["gateTip"])[1]) == pytest.approx(
        forget, abs=0.01
    )
    assert seen["lines"] == {"down": 4, "up": 0, "tabStops": [4]}
    assert seen["afterBack"] == seen["atFirst"]


def test_a_translations_context_is_its_own_sentence(translator, tmp_path):
    page = explain(translator, [f"{source}\t{target}" for source, target in PAIRS[:2]])
    seen = use_on_a_phone(page, tmp_path)
    assert_fits_a_phone(seen)
    source, target = page["alignment"].sources[1], page["alignment"].targets[1]
    assert seen["source"] == " ".join(["Source:", *source])
    assert seen["context"] == " ".join(["(start)", *target[:-1], "___"])
    assert seen["covered"] == [False, False]
