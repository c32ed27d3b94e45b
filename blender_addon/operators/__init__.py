"""The buttons. Each passes its arguments to an ordinary function."""
