"""The commands that are not stages of a job: render, mesh, evaluate, cutout and doctor."""
