"""Thin front ends over the engine."""
