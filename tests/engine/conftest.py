from tests.engine.machine import gguf, machine

__all__ = ["gguf", "machine"]
