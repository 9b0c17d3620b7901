"""Public signatures show their options, with the defaults that the command line has."""

import inspect
from dataclasses import fields

import pytest

import scratchlm
from scratchlm.errors import SettingsError
from scratchlm.loading import KINDS, import_name
from scratchlm.training.settings import Training


@pytest.mark.parametrize(
    "name", [name for name, kind in KINDS.items() if kind.settings and name != "custom"]
)
def test_help_shows_each_setting_with_its_default_and_meaning(name):
    model, settings = import_name(KINDS[name].model), import_name(KINDS[name].settings)
    keywords = inspect.signature(model).parameters
    assert {f.name: keywords[f.name].default for f in fields(settings)} == vars(settings())
    assert all(f.name in model.__init__.__doc__ for f in fields(settings) if f.name != "cell")


def test_train_takes_every_setting():
    assert {f.name for f in fields(Training)} <= set(inspect.signature(scratchlm.train).parameters)


def test_no_public_signature_hides_its_options():
    hidden = []
    for package in (scratchlm, *(getattr(scratchlm, name) for name in scratchlm.__all__)):
        for name in getattr(package, "__all__", ()):
            if callable(value := getattr(package, name)):
                kinds = [p.kind for p in inspect.signature(value).parameters.values()]
                hidden += [name] * (inspect.Parameter.VAR_KEYWORD in kinds)
    assert sorted(hidden) == ["NeuralModel", "Sequential"]  # Their keywords are the user's own.


def test_a_python_callers_error_names_the_keyword():
    vocabulary = scratchlm.Vocabulary(["a"])
    with pytest.raises(TypeError, match="no keyword 'hiden': did you mean 'hidden'"):
        scratchlm.LSTMModel(vocabulary, hiden=3)
    with pytest.raises(SettingsError, match=r"^weight_dropout must be below 1"):
        scratchlm.LSTMModel(vocabulary, weight_dropout=1)
