"""From the full surface to a low-poly, textured mesh."""
