"""Renders plans in plain NumPy. It defines what a plan means, and the other renderers must agree."""
