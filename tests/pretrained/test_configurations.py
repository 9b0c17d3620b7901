"""What a config.json may say, which tensors a folder may hold, and what stays in two bytes."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scratchlm
from scratchlm import nn
from scratchlm.errors import InputError, ModelFileError
from scratchlm.models.architectures.llama import Llama
from scratchlm.nn.parameter import ShapesOnly
from scratchlm.pretrained.reading import read_settings
from tests.contract import HELD_OUT, TEXT

files = pytest.importorskip("safetensors.numpy")
bfloat16 = pytest.importorskip("ml_dtypes").bfloat16


@pytest.mark.parametrize(
    ("style", "key", "value", "named"),
    [
        *[(style, "is_causal", False, None) for style in ("gpt2", "llama", "qwen3", "gpt_neox")],
        ("llama", "is_causal", None, None),
        ("llama", "hidden_act", "relu", None),
        ("llama", "quantization_config", {"bits": 4}, None),
        ("llama", "per_layer_config", {"0": {"head_dim": 8}}, None),
        ("llama", "sliding_window", 8, None),
        ("llama", "layer_types", ["sliding_attention"], None),
        ("llama", "attention_chunk_size", 8, None),
        ("llama", "partial_rotary_factor", 0.5, None),
        ("llama", "rope_scaling", {"type": "dynamic", "factor": 2}, "rope_type 'dynamic'"),
        ("llama", "rope_parameters", {"full_attention": {}}, None),
        ("qwen2", "rope_parameters", {"rope_type": "yarn"}, "rope_type 'yarn'"),
        ("qwen3", "layer_types", ["linear_attention"] * 32, None),
        ("gpt2", "activation_function", "gelu", None),
        ("gpt2", "scale_attn_weights", None, None),
        ("gpt2", "scale_attn_by_inverse_layer_idx", True, None),
        ("gpt2", "add_cross_attention", True, None),
        ("gpt2", "pruned_heads", {"0": [1]}, None),
        ("gpt_neox", "rope_scaling", {"type": "linear", "factor": 2}, "rope_type 'linear'"),
        ("gemma3_text", "final_logit_softcapping", 30.0, None),
        ("gemma3_text", "attn_logit_softcapping", 50.0, None),
        ("gemma3_text", "use_bidirectional_attention", True, None),
        ("gemma3_text", "hidden_activation", "silu", None),
        ("gemma3_text", "rope_parameters", {"rope_theta": 5.0}, None),
        (
            "gemma3_text",
            "rope_parameters",
            {"sliding_attention": {"rope_type": "linear"}},
            "rope_type",
        ),
        ("gemma3", "text_config", {}, "the architecture 'gemma3'"),
    ],
)
def test_a_key_that_would_change_the_result_is_refused_by_name(style, key, value, named):
    with pytest.raises(ModelFileError, match=f"has {named or key}.* does not implement"):
        read_settings({"model_type": style, key: value}, "it")


@pytest.mark.parametrize(
    ("name", "weights"),
    [
        ("Llama-3.2-1B", 1_235_814_400),
        ("Qwen2.5-0.5B-Instruct", 494_032_768),
        ("Qwen3-0.6B", 596_049_920),
        ("gemma-3-270m-it", 268_098_176),
    ],
)
def test_real_configurations_have_their_published_sizes(data, name, weights):
    config = json.loads((data / "configs" / name / "config.json").read_text())
    words = scratchlm.Vocabulary(
        map(str, range(config["vocab_size"])), unk=None, start="0", end="0"
    )
    model = scratchlm.TransformerModel(words, seed=ShapesOnly(), **read_settings(config, name))
    assert model.count_weights() == weights


def test_an_architecture_of_your_own_is_not_exported_as_its_parent():
    class Mine(Llama):
        pass

    with pytest.raises(InputError, match="this Mine as llama"):
        Mine(kv_heads=4, head_size=2, feed_forward=3).to_config()


def rewrite(folder, change):
    path = folder / "model.safetensors"
    files.save_file(change(files.load_file(path)), path)


def scores(model):
    return model.score(model.dataset(HELD_OUT))


def test_a_tied_matrix_may_be_saved_under_either_name_or_both(folder):
    expected, table = scores(scratchlm.load(folder)), "model.embed_tokens.weight"
    rewrite(folder, lambda tensors: {**tensors, "lm_head.weight": tensors[table].copy()})
    assert_array_equal(scores(scratchlm.load(folder)), expected)
    rewrite(folder, lambda tensors: {k: v for k, v in tensors.items() if k != table})
    assert_array_equal(scores(scratchlm.load(folder)), expected)
    rewrite(folder, lambda tensors: {**tensors, table: tensors["lm_head.weight"] + 1})
    with pytest.raises(ModelFileError, match="tie_word_embeddings"):
        scratchlm.load(folder)


@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
@pytest.mark.parametrize("number", [np.nan, np.inf, -np.inf])
def test_a_weight_that_is_not_finite_is_refused(folder, dtype, number):
    def spoil(tensors):
        tensors["model.layers.0.self_attn.k_proj.weight"][1, 2] = number
        return {name: tensor.astype(dtype) for name, tensor in tensors.items()}

    rewrite(folder, spoil)
    with pytest.raises(ModelFileError, match=r"k_proj.* NaN or infinity"):
        scratchlm.load(folder)


@pytest.fixture
def halved(folder):
    rewrite(folder, lambda tensors: {name: x.astype(bfloat16) for name, x in tensors.items()})
    return folder


def bytes_a_weight(model):
    return {p.stored.itemsize for p in model.parameters().values() if p.stored.ndim == 2}


def test_bfloat16_stays_in_two_bytes_while_it_is_only_read(halved, tmp_path):
    model, widened = scratchlm.load(halved), scratchlm.load(halved).astype(np.float32)
    assert_allclose(scores(model), scores(widened), atol=1e-5)
    texts = [scratchlm.generate(each, "the", max_tokens=9, seed=0) for each in (model, widened)]
    assert texts[0] == texts[1]
    assert_array_equal(scores(scratchlm.quantize(model)), scores(scratchlm.quantize(widened)))
    assert model.describe() == widened.describe()
    assert repr(model.blocks[0]) == repr(widened.blocks[0])
    model.activations_of(np.arange(5))
    model.save(tmp_path / "model.npz")
    scratchlm.save_pretrained(model, tmp_path / "exported")
    assert_array_equal(scores(scratchlm.load(tmp_path / "model.npz")), scores(widened))
    assert (bytes_a_weight(model), bytes_a_weight(widened)) == ({2}, {4})


@pytest.mark.parametrize("options", [{}, {"lora": 2}])
def test_bfloat16_trains_as_float32_does(halved, options):
    model, widened = scratchlm.load(halved), scratchlm.load(halved).astype(np.float32)
    before, held = model.state_dict(), []
    model = scratchlm.load(halved)
    for each in (model, widened):
        fit = {"max_steps": 3, "lr": 1e-3, "precision": "float32", "progress": False, **options}
        scratchlm.train(
            each, TEXT * 9, TEXT, callback=lambda _: held.append(bytes_a_weight(model)), **fit
        )
    assert held[0] == ({2} if options else {4})
    name = "blocks.0.attention.qkv.weight"
    assert not np.array_equal(model.state_dict()[name], before[name])
    assert_allclose(model.state_dict()[name], widened.state_dict()[name], atol=1e-5)


def test_a_change_to_a_bfloat16_weight_is_not_rounded(halved):
    model = scratchlm.load(halved)
    weight = model.embedding.weight
    expected = weight.read() + np.float32(1e-6)
    weight.value += 1e-6
    assert isinstance(weight, nn.Parameter)
    assert_array_equal(model.parameters()["output.weight"].read(), expected)
