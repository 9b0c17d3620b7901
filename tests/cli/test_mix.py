import pytest

from tests.contract import HELD_OUT, TEXT

MIX = ("mix", "one.npz", "two.npz", "-o", "mix.npz", "--json")


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.txt").write_text(TEXT)
    (tmp_path / "valid.txt").write_text(HELD_OUT)
    for order, name in enumerate(["one.npz", "two.npz"], 1):
        assert cli("train", "ngram", "train.txt", "--order", order, "-o", name).status == 0


def perplexity(cli, model):
    return cli("eval", model, "valid.txt", "--json").json()["perplexity"]


def test_fitted_weights(cli, tmp_path):
    result = cli(*MIX, "--valid", "valid.txt").json()
    parts = [perplexity(cli, name) for name in ("one.npz", "two.npz")]
    assert [row["valid_perplexity"] for row in result["models"]] == pytest.approx(parts)
    assert cli("export", "mix.npz", "mix.arpa").status == 0
    assert perplexity(cli, "mix.arpa") == pytest.approx(result["valid_perplexity"], rel=0.05)
    (tmp_path / "one.npz").unlink()  # The mixture's file holds everything.
    assert perplexity(cli, "mix.npz") == pytest.approx(result["valid_perplexity"])
    assert result["valid_perplexity"] < min(parts)
    assert cli("info", "mix.npz", "--json").json()["weights"] == result["weights"]
    assert "kind: ngram" in cli("info", "mix.npz").out
    assert cli("generate", "mix.npz", "--prompt", "the", "--seed", 1).out.startswith("the")


@pytest.mark.parametrize("valid", [[], ["--valid", "valid.txt"]])
def test_given_weights(valid, cli):
    assert cli(*MIX, "--weights", 0, 1, *valid).json()["weights"] == [0, 1]
    assert perplexity(cli, "mix.npz") == pytest.approx(perplexity(cli, "two.npz"))


def test_the_cure_for_different_vocabularies_works(cli):
    cli("train", "ngram", "valid.txt", "-o", "two.npz")
    assert "--vocab-from" in cli(*MIX, "--valid", "valid.txt").error()
    cli("train", "ngram", "valid.txt", "-o", "two.npz", "--vocab-from", "one.npz")
    assert cli(*MIX, "--valid", "valid.txt").json()["weights"][1] > 0.9


def test_an_arpa_output_merges_any_vocabularies(cli, tmp_path):
    (tmp_path / "other.txt").write_text("a bird sat on a log\nthe bird flew")
    cli("train", "ngram", "other.txt", "-o", "two.npz")
    merge = (*MIX, "--valid", "valid.txt", "-o", "mix.arpa.gz")
    result = cli(*merge).json()
    parts = [perplexity(cli, name) for name in ("one.npz", "two.npz")]
    assert [row["valid_perplexity"] for row in result["models"]] == pytest.approx(parts)
    assert perplexity(cli, "mix.arpa.gz") == pytest.approx(result["valid_perplexity"])
    assert result["mixture_perplexity"] == pytest.approx(result["valid_perplexity"], rel=0.1)
    pruned = cli(*merge, "--prune", 0.01).json()
    assert pruned["ngrams"][2]["count"] < result["ngrams"][2]["count"]
    assert pruned["mixture_perplexity"] == result["mixture_perplexity"]
    assert perplexity(cli, "mix.arpa.gz") == pytest.approx(pruned["valid_perplexity"])


def test_mistakes(cli, tmp_path):
    assert "end the output in .arpa" in cli(*MIX, "--weights", 0, 1, "--prune", 1e-7).error()
    assert "--prune must be above" in cli(*MIX, "--weights", 0, 1, "--prune", 0).error()
    assert "--valid" in cli(*MIX).error()
    assert "sum to 1" in cli(*MIX, "--weights", 1, 1).error()
    assert "at least two" in cli("mix", "one.npz", "-o", "mix.npz", "--weights", 1).error()
    assert "also an input" in cli(*MIX, "--valid", "valid.txt", "-o", "one.npz").error()
    assert "neither" in cli(*MIX, "train.txt", "--valid", "valid.txt").error()
    assert not (tmp_path / "mix.npz").exists()
