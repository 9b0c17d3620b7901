"""What `train transformer` and `eval` do with conversations, preference pairs and prompts."""

from argparse import Namespace
from typing import Any

from scratchlm.cli.options import plugins
from scratchlm.cli.parser import flag, given
from scratchlm.errors import SettingsError, quote
from scratchlm.text.conversations import (
    PAIRS,
    PROMPTS,
    Conversation,
    holds_conversations,
    read_conversations,
)
from scratchlm.text.files import Paths
from scratchlm.training.objectives.dpo import DPO
from scratchlm.training.objectives.grpo import GRPO, exact_match


def has_conversations(args: Namespace) -> bool:
    """Whether TEXT is to be read as conversations. With --field it is plain text."""
    if args.reward and args.field:
        raise SettingsError("--reward reads each record's prompt: leave out --field")
    return bool(args.reward) or (
        args.field is None and holds_conversations(args.text, args.format, args.encoding)
    )


def read_records(args: Namespace, paths: Paths) -> list[Conversation]:
    """The conversations of TEXT or of --valid."""
    options = {"format": args.format, "encoding": args.encoding}
    return read_conversations(paths, prompts_only=bool(args.reward), **options)


def chosen_objective(args: Namespace, records: list[Conversation] | None) -> Any:
    """DPO or GRPO, as the records and the flags say, or None to predict the next token."""
    kind = records[0].kind if records else "plain text"
    for objective, needed in ((DPO, PAIRS), (GRPO, PROMPTS)):
        for name in given(args, objective) if kind != needed else ():
            raise SettingsError(f"{flag(name)} is for {needed}, and TEXT has {kind}: leave it out")
    if kind != PROMPTS or not records:
        return DPO(**given(args, DPO)) if kind == PAIRS else None
    name = args.reward or exact_match.__name__
    reward = {exact_match.__name__: exact_match, **plugins(args)}.get(name)
    if not callable(reward):
        raise SettingsError(
            f"--reward must be exact_match, or a function in a --plugin file, not {quote(name)}"
        )
    for _, _, record in records if reward is exact_match else ():
        if record.get("answer") is None:
            raise record.error(
                "it has a prompt, but no completion to learn and no answer to match: add one, or "
                "pass --reward, or --field to read one field as plain text"
            )
    return GRPO(**given(args, GRPO) | {"reward": reward})
