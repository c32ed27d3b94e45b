"""Photos, masks and posed data sets in; one Capture out."""
