"""mayirun: a code interpreter for local models. Only the names here are public; every module is private."""

from mayirun.errors import Refusal
from mayirun.interpreter import CodeInterpreter, code_interpreter

__all__ = ["CodeInterpreter", "Refusal", "code_interpreter"]
