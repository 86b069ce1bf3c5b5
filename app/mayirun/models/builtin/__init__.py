"""The built-in engine: gets a model from Hugging Face and serves it from a child process."""
