"""The ZeroMQ front door. It imports neither torch nor pycolmap."""
