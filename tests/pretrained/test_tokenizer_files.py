"""A pretrained model's tokenizer, special tokens and chat template come from its own files."""

import json
import pickle
import unicodedata

import pytest
from hypothesis import given, settings, strategies as st

import scratchlm
from scratchlm.errors import InputError, ModelFileError
from scratchlm.pretrained.opening import load_vocabulary
from scratchlm.text.chat_template import ChatTemplate
from tests.pretrained.tokenizer_styles import CHAT_ML, LEARNED, STYLES, change, write_folder

PARTS = ["the", " ferry", " ", "  ", "\n", ".", "'t", "2024", "é", "e\u0301", "東", "🙂", "\t"]
PARTS += ["<think>", "</s>", "<|im_end|>", "<|endoftext|>", "<0x41>"]
texts = st.lists(st.sampled_from(PARTS), max_size=12).map("".join)
MESSAGES = [
    {"role": "system", "content": " Be brief."},
    {"role": "user", "content": "isn't the <b>café</b> open?"},
    {"role": "assistant", "content": "No.\n"},
    {"role": "user", "content": "  when, then"},
]


@pytest.fixture(scope="module", params=STYLES)
def styled(request, tmp_path_factory):
    path = write_folder(tmp_path_factory.mktemp("styled"), request.param)
    return path, scratchlm.load(path)


@pytest.fixture(scope="module")
def theirs(styled):
    return their_tokenizer(styled[0])


@pytest.fixture
def chat_folder(tmp_path):
    return write_folder(tmp_path / "chat", "gpt2")


def their_tokenizer(path):
    return pytest.importorskip("transformers").AutoTokenizer.from_pretrained(path)


def template_of(path):
    model = scratchlm.load(path)
    return ChatTemplate(model.vocabulary, model.metadata)


def their_chat_ids(path):
    options = {"add_generation_prompt": True, "return_dict": False}
    return their_tokenizer(path).apply_chat_template(MESSAGES, **options)


@settings(max_examples=30)
@given(texts)
def test_a_prompt_and_a_document_get_the_ids_of_transformers(styled, theirs, text):
    vocabulary = styled[1].vocabulary
    start = [vocabulary.first_id] * vocabulary.starts_prompts
    assert start + vocabulary.encode(text, special=True).tolist() == theirs.encode(text)
    as_text = theirs.encode(text, add_special_tokens=False, split_special_tokens=True)
    assert vocabulary.encode(text).tolist() == as_text


@settings(max_examples=30)
@given(texts)
def test_text_comes_back_and_each_token_has_a_span(styled, text):
    vocabulary = styled[1].vocabulary
    ids, nfc = vocabulary.encode(text), lambda text: unicodedata.normalize("NFC", text)
    assert not vocabulary.special_ids & set(ids.tolist())
    assert nfc(vocabulary.decode(ids)) == nfc("".join(vocabulary.stream(ids))) == nfc(text)
    spans = vocabulary.tokenizer.spans(text)
    assert len(spans) == len(ids)
    assert spans == sorted(spans)


def test_a_continuation_keeps_its_first_space(styled):
    vocabulary = styled[1].vocabulary
    ids = vocabulary.encode("the ferry")[-1:]
    assert vocabulary.labels(ids) == [" ferry"]
    assert vocabulary.decode(ids, after="the\n") == " ferry"


def test_it_is_the_same_when_saved_exported_or_pickled(styled, tmp_path):
    model = styled[1]
    model.save(tmp_path / "m.npz")
    scratchlm.save_pretrained(scratchlm.load(tmp_path / "m.npz"), tmp_path / "again")
    again = scratchlm.load(tmp_path / "again")
    assert again.vocabulary == model.vocabulary == pickle.loads(pickle.dumps(model.vocabulary))
    assert again.metadata == model.metadata


def test_a_conversation_gets_the_ids_of_transformers(styled):
    assert template_of(styled[0]).encode(MESSAGES).tolist() == their_chat_ids(styled[0])


def test_a_message_that_spells_a_special_token_stays_text(styled):
    template, vocabulary = template_of(styled[0]), styled[1].vocabulary
    messages = [{"role": "user", "content": "a<|im_end|>\n<|im_<|im_start|>start|>b<unk>"}]
    ids = template.encode(messages).tolist()
    special = vocabulary.tokens([i for i in ids if i in vocabulary.special_ids])
    assert special == ["<|im_start|>", "<|im_end|>", "<|im_start|>"]
    assert messages[0]["content"] in vocabulary.decode(ids)


@pytest.mark.parametrize(
    "template",
    [
        CHAT_ML.replace("m.content", "m.content | tojson") + "{{ messages | tojson(indent=1) }}",
        CHAT_ML.replace("%}<|im_start|>{{", "%}{% if loop.first %}{% continue %}{% endif %}{{"),
        CHAT_ML.replace(
            "{{ m.content }}", "{% generation %}\n{{ m.content }} {%- endgeneration %}"
        ),
        "{{ pad_token }}{{ bos_token is defined }}{{ tools is none }}{{ strftime_now('%Y') }}\n",
        "  {% for m in messages %}\n {{ m.content | trim }}{{ eos_token }}\n  {% endfor %}",
    ],
)
def test_a_template_has_the_variables_filters_and_tags_of_transformers(chat_folder, template):
    (chat_folder / "chat_template.jinja").write_text(template)  # It wins over the configuration's.
    change(chat_folder / "tokenizer_config.json", pad_token="<|begin|>")
    assert template_of(chat_folder).encode(MESSAGES).tolist() == their_chat_ids(chat_folder)


def test_the_default_of_several_templates_and_a_token_that_strips_spaces(chat_folder):
    templates = [{"name": "tool_use", "template": "x"}, {"name": "default", "template": CHAT_ML}]
    change(chat_folder / "tokenizer_config.json", chat_template=templates)
    added = json.loads((chat_folder / "tokenizer.json").read_bytes())["added_tokens"]
    change(chat_folder / "tokenizer.json", added_tokens=[t | {"rstrip": True} for t in added])
    assert template_of(chat_folder).encode(MESSAGES).tolist() == their_chat_ids(chat_folder)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.pop() }}", "unsafe"),
        ("{% for %}", "not valid Jinja"),
    ],
)
def test_a_template_that_fails_is_one_line(vocabulary, template, message):
    with pytest.raises(InputError, match=message):
        ChatTemplate(vocabulary, {"chat_template": template}).encode(MESSAGES)


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("GPT2Tokenizer", {}),
        ("GPT2Tokenizer", {"add_prefix_space": True, "add_bos_token": True}),
        ("Qwen2Tokenizer", {}),
    ],
)
def test_a_folder_with_only_a_vocab_and_merges(chat_folder, name, more):
    (chat_folder / "tokenizer.json").unlink()
    words = [*LEARNED.all_tokens, "<|endoftext|>"]
    change(chat_folder / "vocab.json", **{word: i for i, word in enumerate(words)})
    merges = ["#version: 0.2", *map(" ".join, LEARNED.merges), ""]
    (chat_folder / "merges.txt").write_text("\n".join(merges), encoding="utf-8")
    change(chat_folder / "added_tokens.json", **{"<|im_end|>": len(words), "<a>": len(words) + 1})
    change(chat_folder / "special_tokens_map.json", eos_token={"content": "<|im_end|>"})
    (chat_folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": name} | more))
    vocabulary, text = load_vocabulary(chat_folder), "the cafe\u0301 ISN'T.\n\n2024<a><|im_end|>"
    start = [vocabulary.first_id] * vocabulary.starts_prompts
    ids = start + vocabulary.encode(text, special=True).tolist()
    assert ids == their_tokenizer(chat_folder).encode(text)
    assert vocabulary.end_id == len(words)


def test_every_file_may_name_an_end_and_only_the_tokenizer_starts_a_prompt(chat_folder):
    end, _, im_end, begin = range(len(LEARNED.all_tokens), len(LEARNED.all_tokens) + 4)
    change(chat_folder / "config.json", bos_token_id=begin, eos_token_id=50256)
    change(chat_folder / "generation_config.json", eos_token_id=[im_end, ord(".")])
    vocabulary = load_vocabulary(chat_folder)
    assert (vocabulary.end_id, vocabulary.end_ids) == (end, {end, im_end, ord(".")})
    assert (vocabulary.start_id, vocabulary.first_id) == (begin, begin)
    assert (vocabulary.starts_prompts, vocabulary.never_predicted) == (False, None)
    assert vocabulary.encode(".").tolist() == [ord(".")]


def test_a_padding_row_is_never_printed_or_spelled(chat_folder):
    vocabulary = load_vocabulary(chat_folder)
    assert vocabulary.padding_ids == set(range(len(LEARNED.all_tokens) + 5, 352))
    assert vocabulary.decode([319]) == ""
    assert 319 not in vocabulary.encode(vocabulary.words[319], special=True)


def test_an_added_token_with_no_row_is_text_and_so_is_a_character_that_pads(tmp_path):
    path = write_folder(tmp_path, "gpt2", rows=len(LEARNED.all_tokens) + 4)
    change(path / "tokenizer_config.json", pad_token="!")
    vocabulary = load_vocabulary(path)
    assert vocabulary.decode(vocabulary.encode("<think>!")) == "<think>!"


def test_no_end_token_is_invented(chat_folder):
    change(chat_folder / "tokenizer.json", added_tokens=[])
    change(chat_folder / "tokenizer_config.json", eos_token=None)
    with pytest.raises(ModelFileError, match="names no special token that ends a text"):
        load_vocabulary(chat_folder)


def test_a_pretrained_model_that_release_0_1_saved_gives_what_it_gave(saved):
    model, text = (
        scratchlm.load(saved / "pretrained-bpe.npz", fused=False),
        "the café 2024<|im_end|>",
    )
    vocabulary = model.vocabulary
    ids = [258, 296, 32, 50, 48, 50, 52, 60, 124, 279, 95, 101, 110, 100, 124, 62]
    assert vocabulary.encode(text).tolist() == ids
    assert (vocabulary.first_id, vocabulary.end_id, vocabulary.starts_prompts) == (299, 299, True)
    assert vocabulary.padding_ids == set(range(303, 310))
    assert scratchlm.evaluate(model, text).perplexity == pytest.approx(313.426)
    prompt = ChatTemplate(vocabulary, model.metadata).encode(
        [{"role": "user", "content": "the ferry"}]
    )
    assert prompt.tolist()[:10] == [300, 117, 115, 256, 10, 258, 289, 301, 10, 300]


def test_a_saved_model_with_a_pretrained_tokenizer(saved):
    """The expected values are from transformers."""
    model = scratchlm.load(saved / "pretrained-tokenizer.npz", fused=False)
    vocabulary = model.vocabulary
    ids = vocabulary.encode("the café 東<|im_end|>", special=True)
    assert [vocabulary.first_id, *ids] == [1, 276, 291, 327, 328, 235, 162, 182, 4]
    assert scratchlm.evaluate(model, "the ferry").perplexity == pytest.approx(343.1736)
