"""Figures about a result."""
