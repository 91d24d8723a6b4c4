"""The options of each step, as pydantic classes."""
