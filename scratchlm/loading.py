"""From a file to the object that it holds."""

import importlib
from typing import Any

from scratchlm.errors import ModelFileError
from scratchlm.storage import PathLike, Record, is_model_file, read_record, reading_model
from scratchlm.text.files import DEFAULT_ENCODING

# Each class is imported only when a file needs it. A file can name nothing but a key.
_CLASSES = {
    "ngram": "ngram.model.NgramModel",
    "mixture": "inference.mixture.Mixture",
    "maxent": "models.maxent.MaxentModel",
    "logbilinear": "models.logbilinear.LogBilinearModel",
    "window": "models.window.WindowModel",
    "autoencoder": "models.autoencoder.Autoencoder",
    "rnn": "models.recurrent.RNNModel",
    "lstm": "models.recurrent.LSTMModel",
    "recurrent": "models.recurrent.RecurrentModel",
    "attention": "models.attention.AttentionModel",
    "seq2seq": "models.seq2seq.Seq2SeqModel",
    "cache": "adaptation.cache.NeuralCache",
    "vectors": "vectors.word_vectors.WordVectors",
    "index": "retrieval.index.Index",
}


def load(path: PathLike, *, encoding: str = DEFAULT_ENCODING, **user_code: Any) -> Any:
    """Open any file that scratchlm saves, or an ARPA file in the given encoding.

    A file holds no code. For a model built on yours, pass it again: `cell=` or `features=`.
    """
    if not is_model_file(path):
        from scratchlm.ngram.arpa import read_arpa

        return read_arpa(path, encoding=encoding)
    record = read_record(path)
    with reading_model(path):
        return _build(record, path, user_code)


def _build(record: Record, path: PathLike, user_code: dict[str, Any]) -> Any:
    if record.kind == "checkpoint":  # Its first part is the best model so far.
        return _build(record.parts[0], path, user_code)
    if record.kind not in _CLASSES:
        raise ModelFileError(f"{path} holds an unknown kind, {record.kind!r}: upgrade scratchlm")
    module, _, name = _CLASSES[record.kind].rpartition(".")
    kind = getattr(importlib.import_module(f"scratchlm.{module}"), name)
    parts = [_build(part, path, user_code) for part in record.parts]
    return kind.from_record(record, *parts, **user_code)
