"""`hf:OWNER/NAME`, with a server on this machine that plays the hub."""

import json
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

import scratchlm
from scratchlm.errors import ModelFileError, ScratchlmWarning
from scratchlm.pretrained.adapter_writing import save_adapter
from scratchlm.pretrained.folder import open_folder
from tests.adaptation.test_lora import randomly_adapted

OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    """The model a/tiny. Its commit NEW has other weights and another template than OLD."""
    constants = pytest.importorskip("huggingface_hub.constants")
    wider = scratchlm.TransformerModel(scratchlm.load(folder).vocabulary, hidden=16, layers=1)
    scratchlm.save_pretrained(wider, tmp_path / "wider")
    commits = {OLD: folder, NEW: tmp_path / "wider"}
    for commit, path in commits.items():
        (path / "chat_template.jinja").write_text(commit)
    state = SimpleNamespace(names={"main": OLD, "v1": OLD}, asked=[], commits=commits)

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            _, _, name, _, revision, file = self.path.split("/")
            state.asked.append(file)
            commit = state.names.get(revision, revision)
            found = name == "tiny" and commit in commits and (commits[commit] / file).exists()
            body = (commits[commit] / file).read_bytes() if found else b""
            self.send_response(200 if found else 404 if name == "tiny" else 401)
            codes = {"tiny": "EntryNotFound", "gated": "GatedRepo", "wrong": "RepoNotFound"}
            headers = {"ETag": sha256(body).hexdigest(), "X-Repo-Commit": commit}
            for key, value in (headers if found else {"X-Error-Code": codes[name]}).items():
                self.send_header(key, value)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        state.go_offline = lambda: monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        yield state
        server.shutdown()


def version(name):
    model = scratchlm.load(name)
    return model.settings.hidden, model.metadata["chat_template"]


def test_a_model_that_has_opened_once_asks_the_hub_nothing(hub):
    assert version("hf:a/tiny") == (8, OLD)
    hub.asked.clear()
    assert version("hf:a/tiny") == (8, OLD)
    assert hub.asked == []


def test_an_adapter_names_its_bases_commit_and_opens_by_its_own_name(hub, tmp_path):
    save_adapter(randomly_adapted(scratchlm.load("hf:a/tiny")), tmp_path / "adapter")
    hub.commits["c" * 40] = tmp_path / "adapter"
    hub.names |= {"main": NEW, "tuned": "c" * 40}
    assert version(tmp_path / "adapter") == version("hf:a/tiny@tuned") == (8, OLD)
    hub.asked.clear()
    assert version("hf:a/tiny@tuned") == (8, OLD)
    assert hub.asked == []


def test_a_half_filled_cache_is_completed_from_the_same_commit(hub):
    half = open_folder("hf:a/tiny")
    assert json.loads(half.path("tokenizer.json").read_bytes())
    half.path("model.safetensors")
    hub.names["main"] = NEW
    assert version("hf:a/tiny") == (8, OLD)


def test_a_revision_is_a_branch_a_tag_or_a_commit(hub):
    hub.names["main"] = NEW
    assert version("hf:a/tiny") == version(f"hf:a/tiny@{NEW}") == (16, NEW)
    assert version("hf:a/tiny@v1") == (8, OLD)
    with pytest.raises(ModelFileError, match="NAME@REVISION"):
        version("hf:a/tiny@v2")


def test_offline_a_half_filled_cache_is_not_taken_for_the_whole_model(hub, folder):
    half = open_folder("hf:a/tiny")
    for file in ("tokenizer.json", "model.safetensors"):
        half.path(file)
    whole = open_folder(f"hf:a/tiny@{NEW}")  # As another program would fill the cache.
    for file in folder.iterdir():
        whole.path(file.name)
    hub.go_offline()
    with pytest.raises(ModelFileError, match="check the network"):
        version("hf:a/tiny")
    with pytest.warns(ScratchlmWarning, match="has more files"):
        assert version(f"hf:a/tiny@{NEW}") == (16, NEW)


@pytest.mark.parametrize(
    ("name", "message"), [("gated", "it is gated"), ("wrong", "no such model")]
)
def test_a_model_that_the_hub_does_not_give(hub, cli, name, message):
    assert message in cli("info", f"hf:a/{name}").error()
