"""Hugging Face folders, in and out: GPT-2 and Llama models, as our own `TransformerModel`."""
