"""Mask2Mesh: the masked things in one photo, as light, textured sheets."""
