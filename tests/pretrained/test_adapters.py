"""Adapter folders: writing one, opening it in every command, and training it further."""

import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scratchlm
from scratchlm import Vocabulary
from scratchlm.errors import InputError, ModelFileError
from scratchlm.nn.updates import updated_layers
from scratchlm.pretrained.adapter_writing import save_adapter
from tests.adaptation.test_lora import randomly_adapted
from tests.contract import HELD_OUT, TEXT
from tests.training.test_trainer import interrupt_at

FIT = {"lora": 2, "lr": 0.03, "max_steps": 6, "eval_every": 2, "bptt": 8, "progress": False}


def scores(model):
    model = model if hasattr(model, "score") else scratchlm.load(model)
    return model.score(scratchlm.Corpus.from_text(HELD_OUT, vocabulary=model.vocabulary))


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def adapter(folder, tmp_path):
    save_adapter(randomly_adapted(scratchlm.load(folder)), tmp_path / "adapter")
    return tmp_path / "adapter"


@pytest.fixture
def train(cli, tmp_path):
    (tmp_path / "text.txt").write_text(TEXT * 5)
    flags = ["--max-steps", 3, "--bptt", 8, "--lr", 0.03, "--valid-fraction", 0]
    return lambda init, output, *more: cli(
        "train", "transformer", tmp_path / "text.txt", "--init", init, "-o", output, *flags, *more
    )


@pytest.mark.parametrize("base", ["folder", "file", 8, 4])
def test_runs_in_a_row_give_one_adapter_on_the_first_base(train, folder, tmp_path, base):
    if base != "folder":
        model, folder = scratchlm.load(folder), tmp_path / "base.npz"
        (model if base == "file" else scratchlm.quantize(model, bits=base)).save(folder)
    first, second = tmp_path / "first", tmp_path / "new" / "second"
    assert train(folder, f"{first}/", "--lora", 2).status == 0
    assert train(first, f"{second}/", "--lora", 3, "--dropout", 0.1).status == 0
    assert train(first, tmp_path / "merged.npz", "--lora", 3, "--dropout", 0.1).status == 0
    losses = [-scores(name).mean() for name in (folder, first)]
    shutil.rmtree(first)

    model, merged = scratchlm.load(second), scratchlm.load(tmp_path / "merged.npz")
    assert losses[0] > losses[1] > -scores(model).mean()
    assert {layer.rank for layer in updated_layers(model)} == {3}
    assert bool(updated_layers(merged)) == (base in (8, 4))
    assert_allclose(scores(model), scores(merged), atol=1e-5)
    assert (model.history, model.training) == (merged.history, merged.training)
    assert_array_equal(model.step_losses, merged.step_losses)
    assert train(second, second, "--lora", 3).status == 0
    assert len(scratchlm.load(second).step_losses) == 9

    scratchlm.save_pretrained(model, tmp_path / "exported")
    assert_allclose(
        scores(tmp_path / "exported"), scores(model), atol=0.03 if base in (8, 4) else 1e-5
    )


def test_a_run_resumes_to_the_same_bytes_and_its_model_stays_an_adapter(adapter, tmp_path):
    def run(name, **more):
        model = scratchlm.load(adapter)
        scratchlm.train(model, TEXT * 5, TEXT, output=f"{tmp_path / name}/", **FIT, **more)
        return model

    assert_array_equal(scores(run("whole")), scores(tmp_path / "whole"))
    with pytest.raises(KeyboardInterrupt):
        run("cut", callback=interrupt_at(3))
    assert not updated_layers(scratchlm.load(tmp_path / "cut.checkpoint"))
    run("cut", resume=True)
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")
    with pytest.raises(scratchlm.errors.SettingsError, match="finished"):
        run("cut", resume=True)


def test_it_is_a_model_for_every_command(cli, train, adapter, tmp_path):
    text, out = tmp_path / "text.txt", tmp_path / "out.npz"
    scratchlm.save_pretrained(scratchlm.load(adapter), merged := tmp_path / "merged")
    greedy = ["--temperature", 0, "--max-tokens", 8]
    assert cli("generate", adapter, *greedy).out == cli("generate", merged, *greedy).out
    assert cli("tokenize", adapter, text).out == cli("tokenize", merged, text).out != ""
    assert cli("explain", adapter, text, "-o", tmp_path / "page.html").status == 0
    for name, *more in [["quantize"], ["cache", "--valid", text], ["mix", merged, "--valid", text]]:
        assert cli(name, adapter, *more, "-o", out).status == 0
        ours = scores(out)
        assert cli(name, merged, *more, "-o", out).status == 0
        assert_allclose(ours, scores(out), atol=1e-4)
    assert train(adapter, out, "--lr", 1e-9).status == 0
    assert_allclose(scores(out), scores(adapter), atol=1e-4)


def test_a_new_template_and_end_token_are_kept(folder, tmp_path):
    gguf, model = pytest.importorskip("gguf"), randomly_adapted(scratchlm.load(folder))
    old, end = model.vocabulary, model.vocabulary.words[-1]
    model.vocabulary = Vocabulary(
        old.words, old.tokenizer, unk=None, reserved=[end], other_ends=[end]
    )
    model.metadata |= {"chat_template": "{{ messages }}", "eos_token": end}
    save_adapter(model, path := tmp_path / "adapter")
    loaded = scratchlm.load(path)
    assert (loaded.vocabulary, loaded.metadata) == (model.vocabulary, model.metadata)
    scratchlm.write_gguf(loaded, tmp_path / "model.gguf")
    fields = gguf.GGUFReader(tmp_path / "model.gguf").fields
    assert fields["tokenizer.chat_template"].contents() == "{{ messages }}"
    assert fields["tokenizer.ggml.eos_token_id"].contents() == len(old) - 1

    (path / "scratchlm.json").unlink()  # Other programs read only the other files.
    (folder / "chat_template.jinja").write_text("the base's own")
    loaded = scratchlm.load(path)
    assert loaded.vocabulary.end_ids == model.vocabulary.end_ids
    assert loaded.metadata == model.metadata


def test_the_base_may_move_with_it_but_must_not_change(tmp_path):
    (old := tmp_path / "old").mkdir()
    base = scratchlm.TransformerModel(
        scratchlm.Corpus.from_text(TEXT).vocabulary, hidden=8, layers=1
    )
    base.is_trained = True
    with pytest.raises(InputError, match="save the model"):
        save_adapter(randomly_adapted(base), old / "adapter")
    base.save(old / "base.npz")
    save_adapter(model := randomly_adapted(base), old / "adapter")
    new = old.rename(tmp_path / "new")
    assert_array_equal(scores(new / "adapter"), scores(model))

    base.embedding.weight.value[0, 0] += 1e-3
    with pytest.raises(InputError, match="save the model"):
        save_adapter(randomly_adapted(base), new / "adapter")
    base.save(new / "base.npz")
    with pytest.raises(ModelFileError, match=r"base\.npz has changed since"):
        scratchlm.load(new / "adapter")
    (new / "base.npz").unlink()
    with pytest.raises(ModelFileError, match=r"base\.npz, which is missing"):
        scratchlm.load(new / "adapter")


def test_a_saved_adapter_still_opens(saved):
    model = scratchlm.load(saved / "adapter")
    assert scratchlm.evaluate(model, "the a cat dog mat sat").perplexity == pytest.approx(20.5831)
    assert (len(model.history), len(model.step_losses), model.training["lora"]) == (1, 3, 2)


def test_only_an_adapter_is_replaced_and_a_refusal_comes_first(train, folder, adapter, tmp_path):
    (adapter / "notes.txt").write_text("mine")
    before = contents(folder), contents(adapter)
    assert "holds notes.txt" in train(folder, f"{adapter}/", "--lora", 2).error()
    assert "holds config.json" in train(folder, folder, "--lora", 2).error()
    assert "it is a file" in train(folder, f"{adapter}/notes.txt/", "--lora", 2).error()
    refused = train(folder, f"{tmp_path}/new/")
    assert "add --lora 8" in refused.error()
    assert "Training" not in refused.err
    assert (contents(folder), contents(adapter)) == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"use_dora": True}, "has use_dora True"),
        ({"peft_type": "IA3"}, "has peft_type 'IA3'"),
        ({"bias": "all"}, "has bias 'all'"),
        ({"modules_to_save": ["lm_head"]}, "has modules_to_save"),
        ({"init_lora_weights": "pissa"}, "has init_lora_weights 'pissa'"),
        ({"a_later_variant": {"on": 1}}, "has a_later_variant"),
        ({"r": 5}, "has the shapes"),
        ({"lora_alpha": "high"}, "corrupt"),
        ({"base_model_name_or_path": None}, "does not name its base model"),
        ({"base_model_name_or_path": "."}, "is another adapter"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(cli, adapter, monkeypatch, changes, message):
    monkeypatch.chdir(adapter)
    edit(adapter / "adapter_config.json", **changes)
    assert message in cli("info", adapter).error()


def test_a_whole_model_beside_an_adapter_is_ambiguous(cli, folder, adapter):
    assert cli("info", adapter, "--json").json()["base_model"] == str(folder)
    shutil.copytree(adapter, folder, dirs_exist_ok=True)
    assert "both a whole model and an adapter" in cli("info", folder).error()


def test_bad_tensors_are_refused(cli, adapter):
    files, path = pytest.importorskip("safetensors.numpy"), adapter / "adapter_model.safetensors"
    tensors = files.load_file(path)
    files.save_file(tensors | {"base_model.model.lm_head.lora_A.weight": np.ones(2)}, path)
    assert "has the tensor 'lm_head.lora_A.weight'" in cli("info", adapter).error()
    files.save_file({name: np.nan * tensor for name, tensor in tensors.items()}, path)
    assert "holds NaN" in cli("info", adapter).error()
    path.rename(adapter / "adapter_model.bin")
    assert "only a pickle" in cli("info", adapter).error()
