"""Renders plans on a torch device, and takes arrays there."""
