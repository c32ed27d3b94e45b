"""The devices: choosing one, the CPU, CUDA, and the self-test that a card must pass."""
