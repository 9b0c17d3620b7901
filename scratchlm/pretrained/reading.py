"""Reading a pretrained model."""

from dataclasses import fields
from typing import Any

from scratchlm._support.machine import require_memory
from scratchlm.errors import ModelFileError, SettingsError, quote
from scratchlm.models.architectures import ARCHITECTURES
from scratchlm.models.architectures.base import Config, Sizes
from scratchlm.models.saving import Origin
from scratchlm.models.transformer import TransformerModel
from scratchlm.nn.parameter import ShapesOnly
from scratchlm.pretrained.folder import Folder
from scratchlm.pretrained.tokenizer_files import read_chat_metadata, read_vocabulary
from scratchlm.pretrained.weights import read_weights
from scratchlm.storage import reading_model


def read_model(folder: Folder, fused: bool) -> TransformerModel:
    """The whole model that these files hold."""
    config = folder.json("config.json")
    with reading_model(folder.path("config.json")):
        settings = read_settings(config, folder.name)
        vocabulary = read_vocabulary(folder)
        try:
            model = TransformerModel(vocabulary, seed=ShapesOnly(), fused=fused, **settings)
        except SettingsError as error:
            raise ModelFileError(
                f"the config.json of {folder.name} cannot be used: {error}"
            ) from None
        model.metadata = read_chat_metadata(folder)
    # Before any download, at the smallest size that the weights could have.
    require_memory(2 * model.count_weights(), folder.name, "choose a smaller model")
    read_weights(folder, model)
    model.is_trained, model.origin = True, Origin.of(model, folder.exact_name)
    return model


def read_settings(config: Config, name: str) -> dict[str, Any]:
    """Our settings for a config.json. Whatever we do not implement is refused by its name."""
    if (style := config.get("model_type")) not in ARCHITECTURES:
        raise ModelFileError(
            f"{name} has the architecture {quote(str(style))}, which scratchlm does not implement: "
            f"use one of {', '.join(ARCHITECTURES)}"
        )
    try:
        found = ARCHITECTURES[style].from_config(config)
    except NotImplementedError as error:
        raise ModelFileError(
            f"{name} has {error} in its config.json, which scratchlm does not implement: "
            "use another model, such as hf:HuggingFaceTB/SmolLM2-135M"
        ) from None
    sizes = {size.name: found.pop(size.name) for size in fields(Sizes) if size.name in found}
    return {"style": style, "dropout": 0.0, **sizes, "style_options": found}
