"""An HTTP server for any language model, which speaks the completions API of OpenAI."""
