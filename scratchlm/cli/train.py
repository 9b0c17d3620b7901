"""`train` for the models that learn by gradient descent."""

import warnings
from argparse import SUPPRESS, BooleanOptionalAction, Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import scratchlm
from scratchlm._settings import Settings, flag
from scratchlm.cli.options import add_training_text, read_training_text, read_valid_text
from scratchlm.cli.parser import Parser, given
from scratchlm.cli.printing import print_result
from scratchlm.errors import ScratchlmWarning
from scratchlm.models import settings
from scratchlm.text.corpus import Corpus
from scratchlm.text.vocabulary import UNK, VocabularyLimits
from scratchlm.training.recipes import DEFAULTS, RECIPES
from scratchlm.training.settings import Training

_NETWORK_FLAGS = ("embedding", "hidden", "layers", "dropout", "tied")


def _command(kind: str, class_name: str, sizes: type[Settings]) -> Callable[[Parser], None]:
    def add(parser: Parser) -> None:
        add_trained(parser, kind, sizes, is_stream=issubclass(sizes, settings.RecurrentSettings))
        parser.set_defaults(run=partial(_train, class_name))

    return add


add_maxent = _command("maxent", "MaxentModel", settings.MaxentSettings)
add_logbilinear = _command("logbilinear", "LogBilinearModel", settings.LogBilinearSettings)
add_window = _command("window", "WindowModel", settings.WindowSettings)
add_autoencoder = _command("autoencoder", "Autoencoder", settings.AutoencoderSettings)
add_rnn = _command("rnn", "RNNModel", settings.RecurrentSettings)
add_lstm = _command("lstm", "LSTMModel", settings.RecurrentSettings)
add_attention = _command("attention", "AttentionModel", settings.AttentionSettings)


def add_trained(parser: Parser, kind: str, sizes: type[Settings], *, is_stream: bool) -> None:
    """The arguments of every kind that the trainer trains."""
    add_training_text(parser)
    recipes = [name for name, recipe in RECIPES.items() if recipe.kind == kind]
    if recipes:
        parser.add_argument("--recipe", choices=recipes, help="a set of flags; yours override it")
    parser.add_argument("--resume", action="store_true", help="go on from MODEL.checkpoint")
    if hasattr(sizes, "embedding"):
        parser.add_argument(
            "--init-vectors", metavar="FILE", help="start the embeddings from these word vectors"
        )
    parser.add_settings(sizes(), "model")
    unused = [name for name in _NETWORK_FLAGS if not hasattr(sizes, name)]
    unused += [] if is_stream else ["bptt", "activation_penalty", "jump_penalty"]
    parser.add_settings(Training(**DEFAULTS.get(kind, {})), "training", leave_out=unused)
    for name in unused:  # Accepted all the same, so that one command line can try several kinds.
        options: dict[str, Any] = {"action": BooleanOptionalAction} if name == "tied" else {}
        parser.add_argument(flag(name), dest=f"unused_{name}", help=SUPPRESS, **options)
    parser.set_defaults(
        unused=unused, sizes=sizes, recipe=None, init_vectors=None, uses_trainer=True
    )


def read_settings(args: Namespace) -> tuple[dict[str, Any], dict[str, Any]]:
    """Fill in the recipe under the user's flags. Return the model's and the trainer's keywords."""
    for name in args.unused:
        if getattr(args, f"unused_{name}") is not None:
            warnings.warn(
                f"{flag(name)} has no effect on this kind", ScratchlmWarning, stacklevel=1
            )
    if args.recipe:
        recipe = RECIPES[args.recipe]
        for name, value in {**recipe.text, **recipe.model, **recipe.training}.items():
            if getattr(args, name, None) is None:
                setattr(args, name, value)
    sizes, training = given(args, args.sizes), given(args, Training)
    args.sizes(**sizes)  # A mistake is reported before a long text is read.
    return {**sizes, "seed": Training(**training).seed}, training


def with_unknown_word(corpus: Corpus, args: Namespace) -> Corpus:
    """Unless told otherwise, make words seen once `<unk>`, so that the model learns its odds.

    Characters are all kept, and so are the words of a text that has `<unk>` already.
    """
    if given(args, VocabularyLimits) or args.vocab_from:
        return corpus
    if corpus.vocabulary.tokenizer.kind == "char" or UNK in corpus.ids:
        return corpus
    return corpus.limited(min_count=2)


def train_and_report(model: Any, data: Any, valid: Any, args: Namespace, **training: Any) -> None:
    """Train, save to -o, and print how the best epoch did."""
    if args.init_vectors:
        from scratchlm.cli.vectors import open_vectors

        open_vectors(args.init_vectors, args.encoding).initialize(model)
    history = scratchlm.train(
        model, data, valid, output=args.output, resume=args.resume, **training
    )
    best = min(reversed(history), key=lambda row: row["valid_loss"] or 0)
    result = {"output": args.output, **best}
    if model.kind == "autoencoder":
        result["reconstruction_accuracy"] = model.reconstruction_accuracy(valid or data)
    print_result(result, args.json)


def _train(class_name: str, args: Namespace) -> None:
    sizes, training = read_settings(args)
    corpus = with_unknown_word(read_training_text(args), args)
    valid = read_valid_text(args, corpus.vocabulary)
    model = getattr(scratchlm, class_name)(corpus.vocabulary, **sizes)
    train_and_report(model, corpus, valid, args, **training)
