"""`train transformer --max-minutes`: the flags that the time decides, if no size is given."""

import sys
from argparse import Namespace
from typing import Any

from scratchlm.cli.parser import flag, given
from scratchlm.models.transformer import TransformerSettings
from scratchlm.storage import read_record, reading_model
from scratchlm.text.corpus import Corpus
from scratchlm.training.checkpoint import checkpoint_path
from scratchlm.training.distributed.ranks import join_ranks
from scratchlm.training.settings import Training
from scratchlm.training.sizing import CHOSEN, settings_for_time

_SIZES = "hidden", "layers", "heads", "kv_heads", "head_size", "feed_forward"


def fill_in_for_time(args: Namespace, corpus: Corpus) -> None:
    """Choose, and print, the settings of a new transformer. Those that the user gave stay.

    The choice depends on a timing, so a resumed run takes it from its checkpoint.
    """
    own = given(args, TransformerSettings) | given(args, Training)
    is_open = args.model_kind == "transformer" and not own.keys() & _SIZES
    if not (is_open and args.max_minutes) or args.init:
        return
    if saved := join_ranks().first(lambda: _saved_settings(args)):
        chosen, reason = saved, "From the checkpoint"
    else:
        chosen = settings_for_time(corpus, fused=args.fused, **own)
        reason = f"For --max-minutes {args.max_minutes:g} on this machine"
    chosen = {name: value for name, value in chosen.items() if name not in own}
    vars(args).update(chosen)
    flags = " ".join(f"{flag(name)} {value}" for name, value in chosen.items())
    print(f"{reason}: {flags}", file=sys.stderr)


def _saved_settings(args: Namespace) -> dict[str, Any]:
    path = checkpoint_path(args.output)
    if not (args.resume and path.exists()):
        return {}
    with reading_model(path):
        saved = read_record(path).header.get("identity", {})
        return {name: saved[name] for name in CHOSEN if saved.get(name) is not None}
