from tests.models.builtin.machine import gguf, machine

__all__ = ["gguf", "machine"]
