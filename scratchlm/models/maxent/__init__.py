"""The maximum-entropy language model, and its features."""
