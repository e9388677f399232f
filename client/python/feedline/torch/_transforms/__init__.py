"""Compiles the transforms of torchvision and timm into operators. See docs/torch/transforms.md."""

from feedline.torch._transforms._compiler import Compiled, Step, apply, compile_transform
from feedline.torch._transforms._decoding import decode
from feedline.torch._transforms._form import Form

__all__ = ["Compiled", "Form", "Step", "apply", "compile_transform", "decode"]
