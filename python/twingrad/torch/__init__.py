"""For users of PyTorch: judge a backward pass where it is, and run a model without libtorch."""

from twingrad.torch._check import gradcheck
from twingrad.torch._export import save_program

__all__ = ["gradcheck", "save_program"]
