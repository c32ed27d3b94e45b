"""What the two ends share: settings, events, file names and the client. Standard library and pyzmq only."""
