"""Reverse-mode differentiation of a graph. The result is more statements, which compile like any others."""

from kgen.autodiff.reverse import gradients
