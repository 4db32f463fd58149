"""The plan: what transforms write through `builder`, and renderers read as `stages`."""
