"""The server, on the loopback address, through the real client."""

import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event, Thread
from urllib.parse import urlsplit

import numpy as np
import pytest

import scratchlm
from scratchlm.apps import Chat
from scratchlm.errors import SettingsError
from tests.apps.test_chat import TEMPLATE
from tests.contract import TEXT
from tests.inference.table import Table
from tests.inference.test_prompts import subwords

openai = pytest.importorskip("openai")
Server = pytest.importorskip("scratchlm.server.app", exc_type=ImportError).Server

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # The client, of completions.

HELLO = [{"role": "user", "content": "the cat"}]


class Running:
    def __init__(self, server, key):
        self.server, self.model, self.scheduler = server, server.model, server.scheduler
        direct = openai.DefaultHttpxClient(trust_env=False, verify=False)
        options = {"max_retries": 0, "timeout": 30, "http_client": direct}
        self.client = openai.OpenAI(base_url=server.url, api_key=key or "none", **options)

    def complete(self, prompt="the", **fields):
        return self.client.completions.create(model="model", prompt=prompt, **fields)

    def chat(self, messages=HELLO, **fields):
        return self.client.chat.completions.create(model="model", messages=messages, **fields)

    def send(self, body, path="/v1/completions", method="POST", **headers):
        connection = http.client.HTTPConnection(urlsplit(self.server.url).netloc, timeout=30)
        connection.request(method, path, body if type(body) is bytes else json.dumps(body), headers)
        return connection

    def answer(self, *arguments, **headers):
        connection = self.send(*arguments, **headers)
        response = connection.getresponse()
        answer = response.status, json.load(response)
        connection.close()
        return answer


@contextmanager
def serving(model, key="", **options):
    server = Server(model, port=0, key=key, **options)
    (thread := Thread(target=server.run)).start()
    running = Running(server, key)
    try:
        yield running
    finally:
        running.client.close()
        server.stop()
        thread.join()


def valid(reply):
    """The client does not check a reply against its own types unless it is asked to."""
    return type(reply).model_validate(reply.to_dict(), strict=True, extra="forbid")


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def randomized(model):
    model, rng = model.astype(np.float64), np.random.default_rng(0)
    for parameter in model.parameters().values():
        parameter.value[...] = rng.normal(size=parameter.value.shape) / 2
    return model


@pytest.fixture(scope="module")
def tuned():
    """Like a pretrained chat model: it has subwords, a template, and no start token."""
    sizes = {"hidden": 8, "layers": 1, "context": 200, "fused": False}
    model = randomized(scratchlm.TransformerModel(subwords(starts_prompts=False), **sizes))
    model.metadata = {"chat_template": TEMPLATE, "eos_token": "<|stop|>"}
    with serving(model) as running:
        yield running


@pytest.fixture(scope="module", params=["ngram", "lstm", "mixture", "transformer"])
def any_model(request, tuned):
    if request.param == "transformer":
        yield tuned
        return
    ngram = scratchlm.train_ngram(scratchlm.Corpus.from_text(TEXT), 3, "witten-bell")
    lstm = randomized(scratchlm.LSTMModel(ngram.vocabulary, hidden=8, fused=False))
    models = {"ngram": ngram, "lstm": lstm, "mixture": scratchlm.mix([ngram, lstm])}
    with serving(models[request.param]) as running:
        yield running


class Slow(Table):
    """It writes "a" for ever, and only while `may_run` is set. It fails to read "b"."""

    def __init__(self):
        super().__init__({"</s>": {"a": 1}, "a": {"a": 1}, "b": {"b": 1}, "c": {"c": 1}})
        self.table[self.vocabulary.id("c")] = -np.inf
        self.may_run, self.widest = Event(), 0
        self.may_run.set()

    def log_probs(self, state):
        assert self.may_run.wait(20)
        time.sleep(0.001)
        self.widest = max(self.widest, len(state[0]))
        return super().log_probs(state)

    def advance(self, state, ids):
        if self.vocabulary.id("b") in ids:
            raise RuntimeError("a fault of the model")
        return super().advance(state, ids)


def test_it_lists_its_model(tuned):
    assert [valid(model).id for model in tuned.client.models.list()] == ["model"]


@pytest.mark.parametrize("prompt", ["the cat", "the cat ", ""])
def test_a_completion_is_what_generate_writes(any_model, prompt):
    for options in ({"temperature": 0}, {"seed": 5, "top_p": 0.9, "stop": ["t s", "\n"]}):
        expected = scratchlm.generate(any_model.model, prompt, max_tokens=16, **options)
        assert prompt + valid(any_model.complete(prompt, **options)).choices[0].text == expected
        chunks = any_model.complete(prompt, stream=True, echo=True, **options)
        assert "".join(chunk.choices[0].text for chunk in chunks) == expected


def test_echo_scores_the_prompt_and_the_completion(any_model):
    model, prompt = any_model.model, "the  cat sat on the mat" + " and the dog" * 45
    fields = {"echo": True, "logprobs": 2, "max_tokens": 2, "temperature": 0}
    reply = any_model.complete(prompt, **fields, extra_body={"repetition_penalty": 1.0001})
    text, found = reply.choices[0].text, reply.choices[0].logprobs
    ids = model.vocabulary.encode(prompt)
    assert reply.usage.prompt_tokens == len(ids) > 128
    assert reply.usage.total_tokens == len(found.tokens) == len(found.text_offset) == len(ids) + 2
    assert found.tokens[: len(ids)] == model.vocabulary.labels(ids)
    assert all(map(text.startswith, found.tokens[: len(ids)], found.text_offset))
    assert found.text_offset[len(ids)] == len(prompt)
    for t in (1, 127, 128, 129, len(ids)):
        log_probs = model.log_probs(model.read_prompt(ids[:t]))[0]
        chosen = log_probs[ids[t]] if t < len(ids) else log_probs.max()
        assert found.token_logprobs[t] == pytest.approx(chosen, abs=1e-5)
        assert list(found.top_logprobs[t].values())[:2] == pytest.approx(sorted(log_probs)[:-3:-1])
    if model.vocabulary.starts_prompts:
        assert valid(reply).choices[0].logprobs.token_logprobs[0] < 0
    else:  # As in OpenAI's own replies, though its types leave it out.
        assert found.token_logprobs[0] is found.top_logprobs[0] is None
    by_ids = any_model.complete([ids.tolist()], **fields | {"max_tokens": 0}).choices[0]
    assert by_ids.logprobs.token_logprobs == pytest.approx(found.token_logprobs[: len(ids)])


def test_a_stream_adds_up_to_the_whole_reply(tuned):
    fields = {"prompt": ["the", "a dog"], "n": 2, "seed": -7, "logprobs": 1, "stop": "e"}
    whole = valid(tuned.complete(**fields))
    *chunks, last = tuned.complete(**fields, stream=True, stream_options={"include_usage": True})
    assert valid(last).usage == whole.usage
    assert whole.usage.completion_tokens == sum(len(c.logprobs.tokens) for c in whole.choices)
    assert len({str(choice.logprobs.tokens) for choice in whole.choices}) == 4
    for index, choice in enumerate(whole.choices):
        parts = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == index]
        assert "".join(part.text for part in parts) == choice.text
        assert [
            o for part in parts for o in part.logprobs.text_offset
        ] == choice.logprobs.text_offset
        assert [part.finish_reason for part in parts if part.finish_reason] == [
            choice.finish_reason
        ]


def test_a_chat_completion_is_what_chat_answers(tuned):
    fields = {"temperature": 0, "max_completion_tokens": 9, "logprobs": True, "top_logprobs": 2}
    parts = [{"role": "developer", "content": [{"type": "text", "text": "be <|stop|>"}]}, *HELLO]
    chat, reply = Chat(tuned.model, "be <|stop|>", max_tokens=9), valid(tuned.chat(parts, **fields))
    choice = reply.choices[0]
    assert choice.message.content == chat.reply("the cat")
    assert reply.usage.prompt_tokens == len(chat.template.encode(chat.messages[:2]))
    tokens = choice.logprobs.content
    assert (
        b"".join(bytes(t.bytes) for t in tokens).decode(errors="ignore") == choice.message.content
    )
    assert all(len(t.top_logprobs) == 2 and t.top_logprobs[0].logprob == t.logprob for t in tokens)
    chunks = [valid(chunk).choices[0] for chunk in tuned.chat(parts, **fields, stream=True)]
    assert "".join(chunk.delta.content for chunk in chunks) == choice.message.content
    assert (chunks[0].delta.role, chunks[-1].finish_reason) == ("assistant", "length")
    assert tuned.chat(temperature=0).usage.total_tokens <= tuned.model.context + 1


def test_32_clients_at_once_get_what_each_would_alone(tuned):
    def ask(i):
        reply = tuned.complete("the cat sat on the mat " * 2 + "a" * i, seed=i, stream=i % 2 == 1)
        return "".join(chunk.choices[0].text for chunk in (reply if i % 2 else [reply]))

    with ThreadPoolExecutor(32) as pool:
        together = list(pool.map(ask, range(32)))
    assert together == list(map(ask, range(32)))


@pytest.mark.parametrize("stream", [False, True])
def test_requests_join_the_batch_and_a_closed_connection_frees_its_row(stream):
    with serving(Slow(), batch_size=2, max_tokens=10**6) as running:
        endless = {"prompt": "a", "max_tokens": 10**6, "stream": stream}
        first = running.send(endless)
        wait_until(lambda: running.scheduler.running)
        assert running.complete("a", max_tokens=2).choices[0].text == " a a"
        assert running.model.widest == 2
        second = running.send(endless | {"n": 3})
        wait_until(lambda: len(running.scheduler.waiting) == 2)
        first.close()
        second.close()
        wait_until(lambda: not running.scheduler.running and not running.scheduler.waiting)


def test_a_full_queue_refuses_and_stopping_answers_those_who_wait():
    with serving(Slow(), batch_size=1, max_queue=2, max_tokens=10**6) as running:
        connections = [running.send({"prompt": "a", "max_tokens": 10**6})]
        wait_until(lambda: running.scheduler.running)
        connections.append(running.send({"prompt": "a", "n": 2}))
        wait_until(lambda: running.scheduler.waiting)
        with pytest.raises(openai.RateLimitError, match="at most 2 rows"):
            running.complete("a")
    assert [connection.getresponse().status for connection in connections] == [503, 503]


def test_a_request_that_fails_leaves_the_others_running():
    with serving(Slow()) as running:
        running.model.may_run.clear()
        first = running.send({"prompt": "a"})
        wait_until(lambda: running.scheduler.running)
        others = [running.send({"prompt": prompt}) for prompt in "abc"]
        wait_until(lambda: len(running.scheduler.waiting) == 3)
        running.model.may_run.set()
        assert [each.getresponse().status for each in [first, *others]] == [200, 200, 500, 400]
        with pytest.raises(openai.APIError, match="allows no token"):
            list(running.complete("c", stream=True))
        with pytest.raises(openai.BadRequestError, match="no chat template"):
            running.chat()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"suffix": "x"}, "'suffix' is not implemented"),
        ({"presence_penalty": 0.5}, "not implemented"),
        ({"stream_options": {"x": 1}}, "not implemented"),
        ({"max_tokens": True}, "wrong type"),
        ({"max_tokens": 4097}, "from 0 to 4,096"),
        ({"temperature": float("nan")}, "temperature must be a finite"),
        ({"temperature": 10**400}, "too large"),
        ({"n": 0}, "from 1 to 256"),
        ({"n": 200, "prompt": ["a", "b"]}, "from 1 to 256"),
        ({"logprobs": 21}, "from 0 to 20"),
        ({"logprobs": 20, "n": 100, "max_tokens": 1000}, "to 1,000,000"),
        ({"stop": ["a"] * 17}, "from 0 to 16"),
        ({"stop": [""]}, "not empty"),
        ({"prompt": None}, "prompt must be"),
        ({"prompt": [1, "a"]}, "prompt must be"),
        ({"prompt": [10**6]}, "out of range"),
        ({"prompt": [10**30]}, "ids must be"),
        ({"prompt": [1] * 201}, "from 1 to 200"),
        ({"prompt": "x" * 201}, "pass truncate_prompt"),
        ({"prompt": "\ud800"}, "surrogate"),
        ({"messages": []}, "at least one"),
        ({"messages": ["a"]}, "JSON object"),
        ({"messages": HELLO, "tools": []}, "'tools' is not implemented"),
        ({"messages": HELLO, "top_logprobs": 1}, "needs logprobs"),
        ({"messages": [{"role": "tool", "content": "a"}]}, "a role is"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "each part"),
        ({"messages": HELLO * 20}, "from 1 to 200"),
    ],
)
def test_what_would_not_be_done_as_asked_is_refused(tuned, fields, message):
    if "messages" in fields:
        status, answer = tuned.answer(fields, "/v1/chat/completions")
    else:
        status, answer = tuned.answer({"prompt": "a"} | fields)
    assert status == 400
    assert message in answer["error"]["message"]


def test_a_long_prompt_may_keep_its_end(tuned):
    for prompt in ("x" * 201, [50] * 201):
        reply = tuned.complete(prompt, max_tokens=1, extra_body={"truncate_prompt": True})
        assert reply.usage.prompt_tokens == tuned.model.context


def test_bodies_and_paths_are_checked(tuned):
    bodies = [b"{", b"\xff", b"[]", b"[" * 100_000, b" " * 1_000_001]
    assert [tuned.answer(body)[0] for body in bodies] == [400, 400, 400, 400, 413]
    assert (tuned.answer(b"", "/v1/embeddings")[0], tuned.answer(b"", "/v1/models")[0]) == (
        404,
        405,
    )
    assert tuned.answer({"prompt": "a", "presence_penalty": 0.0, "suffix": None})[0] == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://example.com"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:1", "Host": "localhost:2"}, 403),
        ({"Origin": "http://example.com:8000", "Host": "example.com:8000"}, 403),
        ({"Host": "127.0.0.1.example.com"}, 403),
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
    ],
)
def test_another_sites_page_is_refused(tuned, headers, status):
    assert tuned.answer({"prompt": "a", "max_tokens": 1}, **headers)[0] == status
    assert tuned.answer(b"", "/v1/models", "GET", **headers)[0] == status


def test_a_key_is_checked():
    with serving(Slow(), key="secret") as running:
        assert running.complete("a", max_tokens=1).choices[0].text == " a"
        for sent, status in [("", 401), ("Bearer é", 401), ("secret", 401), ("Bearer secret", 200)]:
            headers = {"Authorization": sent, "Host": "proxy.example.com"}
            assert running.answer(b"", "/v1/models", "GET", **headers)[0] == status
        assert running.answer({"prompt": "a"})[0] == 401
        with pytest.raises(SettingsError, match=r"cannot listen.*another port"):
            Server(Slow(), port=urlsplit(running.server.url).port)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "example.com"])
def test_another_address_needs_a_key_from_the_environment(cli, saved, monkeypatch, host):
    def never_bind(address, **options):
        raise OSError(0, f"would bind {address}")

    monkeypatch.setattr("socket.create_server", never_bind)
    monkeypatch.setenv("SCRATCHLM_API_KEY", " ")
    assert "needs a key" in cli("serve", saved / "ngram.npz", "--host", host).error()
    monkeypatch.setenv("SCRATCHLM_API_KEY", "secret")
    assert f"bind ({host!r}, 8000)" in cli("serve", saved / "ngram.npz", "--host", host).error()
