"""The capture's light, and the prop's paint, gloss and metal without it."""
