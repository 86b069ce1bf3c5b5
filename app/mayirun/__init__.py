"""mayirun: a code interpreter for local models. Only the names here are public; every module is private."""

from mayirun.interpreter import CodeInterpreter, code_interpreter

__all__ = ["CodeInterpreter", "code_interpreter"]
