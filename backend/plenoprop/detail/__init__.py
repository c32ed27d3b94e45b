"""From the closed shape to relief at the scale of the photos' pixels, with the photos aligned to it."""
