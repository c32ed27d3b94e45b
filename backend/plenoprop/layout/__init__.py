"""The layout stage: where the prop is, which way is up, and what it rests against."""
