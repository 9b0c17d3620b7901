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
from scratchlm.explain import compare, explain
from scratchlm.explain.markup import label, printable
from tests.explain.helpers import MARKUP, PAIRS, TRAIN, induction_model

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
CATCH_ERRORS = "<script>var errors = []; onerror = (message) => errors.push(message);</script>"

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
    assert seen["tokens"] == [*map(printable, MARKUP.split()), "</s>"]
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

    weights = page["part2.attention"].weights[5]  # The row that reads the fifth token.
    np.testing.assert_allclose(seen["shades"][:-1], weights / weights.max(), atol=0.03)

    assert (luminance(seen["paper"]) < 0.5) == is_dark
    assert len(seen["contrasts"]) > 30
    for pair in seen["contrasts"]:
        low, high = sorted(map(luminance, pair))
        assert (high + 0.05) / (low + 0.05) >= 4.5, pair


OWN_TEXT = "the cat don’t 😀 👩‍🔬\n\n  吾輩は猫\tsat\n"
LONG = "Donaudampfschifffahrtsgesellschaftskapitän"


@pytest.fixture(scope="module")
def visited(tmp_path_factory, ngram):
    """Several pages by name, each with what probe_views.js saw of it, 390 pixels wide and dark."""
    corpus = scratchlm.Corpus.from_text([TRAIN] * 2, scratchlm.Tokenizer("bpe"))
    model = scratchlm.TransformerModel(corpus.vocabulary, hidden=12, layers=2, heads=3)
    for parameter in model.distinct_parameters().values():
        parameter.value *= 2  # So that the heads differ by more than the rounding.
    counted = scratchlm.train_ngram(corpus, smoothing="witten-bell")
    pairs = scratchlm.ParallelCorpus.from_pairs([(f"{LONG} hund", f"a {LONG}")])
    translator = scratchlm.Seq2SeqModel(pairs.source.vocabulary, pairs.target.vocabulary, hidden=6)
    pages = {
        "bytes": explain(model, OWN_TEXT, versus=OWN_TEXT.replace("cat", "dog")),
        "paths": explain(counted, OWN_TEXT),
        "circuit": explain(induction_model(), "a dog saw a dog"),
        "compare": compare({LONG * 2: model, "words": ngram}, " " * 3000 + "the cat saw a zebra"),
        "long": explain(translator, f"{LONG} hund", target=f"a {LONG}"),
    }
    folder = tmp_path_factory.mktemp("pages")
    html = '<!doctype html><meta charset="utf-8"><body>'
    for name, page in pages.items():
        inner = page.html().replace("<body>", f"<body>{CATCH_ERRORS}")
        (folder / f"{name}.html").write_text(inner, "utf-8")
        html += f'<iframe id="{name}" src="{name}.html" style="width:390px;border:0"></iframe>'
    probe = Path(__file__).with_name("probe_views.js").read_text("utf-8")
    (folder / "page.html").write_text(f"{html}<script>{probe}</script>", "utf-8")
    dark = "--blink-settings=preferredColorScheme=0"
    seen = dump(folder, "--allow-file-access-from-files", "--hide-scrollbars", dark)
    assert "error" not in seen, seen["error"]
    return {name: (page, seen[name]) for name, page in pages.items()}


def test_no_page_is_wider_than_a_phone_or_hard_to_read(visited):
    for name, (_, seen) in visited.items():
        assert (seen["errors"], seen["overflow"]) == ([], 0), name
        for pair in seen["contrasts"]:
            low, high = sorted(map(luminance, pair))
            assert (high + 0.05) / (low + 0.05) >= 4.5, (name, pair)


def test_a_reader_picks_a_head(visited):
    page, seen = visited["bytes"]
    assert seen["options"] == [2, 3]
    for (layer, head), (shades, square) in zip([(1, 2), (0, 1)], seen["heads"], strict=True):
        weights = page["attention"].weights[layer, head]
        np.testing.assert_allclose(shades[:-1], weights[5] / weights[5].max(), atol=0.04)
        drawn = np.reshape(square, (len(shades), -1))[:-1, :-1] / 255
        np.testing.assert_allclose(drawn**2, weights, atol=0.005)


def test_heads_are_named_and_their_rows_are_the_tokens_being_read(visited):
    _, seen = visited["circuit"]
    assert "Previous-token heads: layer 0, head 1 (100%)." in seen["text"]
    assert "Induction heads: layer 1, head 0 (100%)." in seen["text"]
    assert "Rows: the token being read (query). Columns: the token attended to" in seen["text"]
    assert seen["letters"] == ["", "P", "I", ""]
    assert seen["rows"] == seen["columns"] == ["(start)", "a", "dog", "saw", "a", "dog", "</s>"]
    assert seen["misaligned"] < 1
    assert seen["previous"] == ["(start)", "a", "dog", "saw", "a", "dog"]
    assert seen["induction"] == ["dog", "saw"]


def test_the_reader_sees_their_own_characters_and_line_breaks(visited):
    for name in ("bytes", "paths"):
        page, seen = visited[name]
        assert (seen["shown"], seen["lines"]) == (f"{OWN_TEXT} </s>", 4)
        assert len(seen["widths"]) == len(page["tokens"].tokens)
        assert min(seen["widths"]) > 3  # Every token can be pointed at.
    assert "<0x" not in visited["paths"][1]["backoff"]
    assert "’… …’… …’ t" in " ".join(visited["bytes"][1]["lens"][0])


def test_the_map_of_a_byte_level_model_starts_with_words(visited):
    page, seen = visited["bytes"]
    view = page["embeddings"]
    assert set(np.array(view.words)[~view.in_text][:4]) == {" the", " dog", " sat", " bir"}
    assert seen["map"]
    assert not any("<0x" in word for word in seen["map"] + view.words)


def test_the_lens_shows_probabilities_and_a_scale_without_a_mouse(visited):
    page, seen = visited["bytes"]
    lens = page["lens"]
    assert re.match(r"0\s+100%", seen["lensScale"])
    for layer, row in enumerate(seen["lens"][1:]):
        for t, cell in enumerate(row):
            guess, p, own = re.fullmatch(r"(.*)\n([\d.]+)%(?: \((.*)%\))?", cell).groups()
            assert own is None or guess == label(lens.guesses[layer][t])
            expected = 100 * np.exp([lens.guess_log_probs[layer, t], lens.log_probs[layer, t]])
            shown = [float(p), float((own or p).replace("<0.01", "0"))]
            np.testing.assert_allclose(shown, expected, rtol=0.06, atol=0.01)


def test_patching_is_drawn_by_position_and_by_head(visited):
    page, seen = visited["bytes"]
    view = page["patching"]
    assert seen["patching"][0][0][:3] == ["(start)", "the", "␣cat/␣dog"]
    for (_, *rows), effects in zip(seen["patching"], [view.by_position, view.by_head], strict=True):
        shown = [[float(cell.replace("·", "0")) for cell in row] for row in rows]
        np.testing.assert_allclose(shown, 100 * effects, atol=0.51)


def test_a_phone_shows_each_models_name_with_its_score(visited):
    page, seen = visited["compare"]
    rows = page["table"].rows
    best = min(rows, key=lambda row: row["bits_per_byte"])
    for row, text in zip(rows, seen["cards"], strict=True):
        assert text.startswith(row["model"] + " best" * (row is best) + "\n")
        assert f"{row['bits_per_byte']:.3f}" in text
    assert '"bits per byte"' in seen["headings"]
    assert (seen["rightmost"] <= 390, seen["tallest"] < 300) == (True, True)
    assert seen["unknown"] == [["zebra", "words"]]


def test_long_tokens_and_the_colour_bar_keep_off_their_numbers(visited):
    _, seen = visited["long"]
    assert len(seen["gaps"]) > 6
    assert min(seen["gaps"]) >= 0
    assert {"0", "0.1", "0.5", "1", "source token"} < set(seen["labels"])
    assert seen["overlaps"] == []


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
    heaviest = page["part2.attention"].weights[1:].argmax(axis=1)
    keys = [key.replace("zebra", "zebra→<unk>") for key in page["part2.attention"].keys]
    assert seen["heaviest"][:-1] == [keys[j] for j in heaviest]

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
