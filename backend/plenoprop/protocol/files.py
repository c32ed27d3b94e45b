"""The names in a job folder."""

JOB_FORMAT = 1
JOB, STAGES = "job.json", "stages"
CAMERAS, POINTS, SURFACE, PROP, REPORT = "transforms.json", "points.ply", "surface.ply", "prop.glb", "report.json"
DENSE, LODS, COLLISION, PAGE, EXTRAS = "dense.ply", "lods.glb", "collision.glb", "report.html", "export"
REFUSAL = "refusal.html"  # the page of a job that did not finish, in a folder whose earlier job did
PUBLIC = (CAMERAS, POINTS, SURFACE, DENSE, PROP, LODS, COLLISION, PAGE, REFUSAL, REPORT)
STAGE_NAMES = ("photos", "poses", "field", "surface", "asset")
