"""Reverse-mode differentiation that appends ordinary ONNX nodes. It runs nothing itself."""

# Importing each module of rules fills the table.
from surgery.autodiff import (  # noqa: F401
    arithmetic,
    convolution,
    elementwise,
    movement,
    normalisation,
    pooling,
    recurrent,
    reduction,
)
