"""Many captures at once: on the devices of this machine, or on a Dask cluster."""
