"""Requests to the model, through the `anthropic` SDK."""
