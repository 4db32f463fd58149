"""The README of a Hugging Face repository, whose configs declare which files are which split."""
