"""A job's stages, in order. Each is reused if the job folder holds its result for the same inputs."""

from functools import partial

from .devices import choose_device
from .job import Job, Report
from .publishing import publish
from .sparse_stages import judge_capture, pose_photos, prepare_photos
from .world_frame import WorldFrames


def run_stages(job: Job) -> Report:
    if job.goal != "poses":  # these import PyTorch. A device or a mesh that will not do is refused before any work
        from ..export.prop import write_prop
        from .field_stage import make_field
        from .prop_stages import illustrate_job, make_asset, make_detail, make_material, make_surface, read_supplied
        from .segment_stage import segment

        device = choose_device(job.settings.device, job.listen)
        supplied = read_supplied(job.settings)

    capture, thumbnails = prepare_photos(job)
    posed = pose_photos(job, capture, thumbnails)
    layout = posed.estimate_layout()
    job.give_verdict(judge_capture(posed, layout))
    frames = WorldFrames(job, posed, layout)
    if job.goal == "poses":
        return publish(job, posed, frames.round_sparse_points())

    region = frames.region()
    posed = segment(job, device, posed, layout)
    field, posed = make_field(job, device, posed, layout, region)
    if job.goal == "train":
        return publish(job, posed, frames.round_sparse_points(field), partial(illustrate_job, posed, field))

    surface = make_surface(job, posed, field, region)
    detail = make_detail(job, posed, field, surface)
    material, detail = make_material(job, posed, field, surface, detail)
    asset = make_asset(job, posed, field, surface, detail, material, supplied, frames.user_frames)
    bounding = asset.vertices if job.settings.edited and frames.is_sized_by_side else detail.vertices
    world_from_solve = frames.round_points(bounding, surface.object_from_solve, field)
    illustrate = partial(illustrate_job, posed, field, (asset, surface.object_from_solve), detail)
    write = partial(write_prop, surface, detail, material, asset, job.settings, world_from_solve, job.meter)
    return publish(job, posed.with_cameras(detail.cameras), world_from_solve, illustrate, write)
