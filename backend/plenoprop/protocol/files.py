"""The names in a job folder."""

JOB_FORMAT = 1
JOB, STAGES = "job.json", "stages"
CAMERAS, POINTS, SURFACE, PROP, REPORT = "transforms.json", "points.ply", "surface.ply", "prop.glb", "report.json"
PUBLIC = (CAMERAS, POINTS, SURFACE, PROP, REPORT)
STAGE_NAMES = ("poses", "field", "surface", "asset")
