"""Renders plans with the compiled kernels."""
