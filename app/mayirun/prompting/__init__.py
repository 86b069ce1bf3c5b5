"""From a chat's stored messages to the prompt that a model reads. No I/O."""
