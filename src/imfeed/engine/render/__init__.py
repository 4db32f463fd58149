"""Renderers turn a plan and pixels into a batch. They know nothing of randomness or of transform classes."""
