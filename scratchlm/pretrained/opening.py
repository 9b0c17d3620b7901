"""Opening a Hugging Face folder or `hf:OWNER/NAME`, which holds a whole model or an adapter."""

from scratchlm._support.writing import PathLike
from scratchlm.models.saving import Classes
from scratchlm.models.transformer import TransformerModel
from scratchlm.pretrained.adapter_reading import read_adapter
from scratchlm.pretrained.folder import open_folder
from scratchlm.pretrained.reading import read_model
from scratchlm.pretrained.tokenizer_files import read_vocabulary
from scratchlm.text.vocabulary import Vocabulary


def load_pretrained(path: PathLike, classes: Classes, fused: bool) -> TransformerModel:
    """`classes` is the user's own code, which the base of an adapter may need."""
    folder = open_folder(path)
    return (
        read_adapter(folder, classes, fused) if folder.is_adapter() else read_model(folder, fused)
    )


def load_vocabulary(path: PathLike) -> Vocabulary:
    """A whole model's weights are not read for this."""
    if (folder := open_folder(path)).is_adapter():
        return read_adapter(folder, {}, fused=False).vocabulary
    return read_vocabulary(folder)
