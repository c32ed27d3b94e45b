"""From the full surface to a light, textured mesh."""
