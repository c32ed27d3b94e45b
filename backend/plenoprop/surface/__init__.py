"""From the field to the prop alone, as a closed surface."""
