"""The `LanguageModel` protocol, and everything that is written once on it."""
