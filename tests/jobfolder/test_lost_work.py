"""Nothing that an artist made is lost, and a finished job outlasts whatever stops short of it."""

import json
import shutil
import signal
import subprocess
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import trimesh
from PIL import Image, ImageFilter

import plenoprop
import synthetic
from plenoprop import CutoutSettings, EvaluateSettings, MeshSettings, Refusal, RenderSettings, Settings
from plenoprop.capture.read import read_capture
from plenoprop.jobfolder import stages
from plenoprop.protocol.events import Caution, Topic
from programs import PLENOPROP, TINY, contents, options, reused
from programs import plenoprop as run

ORBIT = RenderSettings(views="orbit", frames=2)


def report_in(folder):
    return json.loads((folder / "report.json").read_text())


def public_files(job):
    return {name: content for name, content in contents(job).items() if not name.startswith(("stages/", "job.json"))}


def topics(events):
    return [event.topic for event in events if isinstance(event, Caution)]


def test_a_render_does_not_replace_the_source_video(photos, tmp_path):
    frames = [np.array(Image.open(file)) for file in sorted(photos.folder.iterdir())]
    synthetic.write_video(video := tmp_path / "a.mp4", frames)
    filmed = video.read_bytes()
    plenoprop.train_field(video, tmp_path / "a", Settings(quality="draft", seconds=0.01))
    (tmp_path / "link.mp4").hardlink_to(video)
    for target in (video, tmp_path / "link.mp4", tmp_path / "a" / ".." / "a.mp4"):
        with pytest.raises(Refusal, match="is an input"):
            plenoprop.render_views(tmp_path / "a", target, ORBIT)
    assert "is an input" in run("render", tmp_path / "a", "-o", video, "--views", "orbit", status=2).stderr
    (tmp_path / "deeper").mkdir()
    with pytest.raises(Refusal, match="is an input"):
        plenoprop.render_views((tmp_path / "a").rename(tmp_path / "deeper" / "a"), video, ORBIT)
    assert video.read_bytes() == filmed


def test_a_file_in_the_way_of_a_command_is_kept_unless_that_command_wrote_it(tiny_job, tmp_path):
    (target := tmp_path / "turn.mp4").write_text("a film of mine")
    plenoprop.render_views(tiny_job, target, ORBIT, (events := []).append)
    plenoprop.render_views(tiny_job, target, replace(ORBIT, frames=3), events.append)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["turn.mp4", "turn.yours.mp4"]
    assert (tmp_path / "turn.yours.mp4").read_text() == "a film of mine"
    assert topics(events) == [Topic.KEPT_FILES]


def test_no_command_writes_over_a_jobs_result(tiny_set, tiny_job, tiny_copy):
    photo = tiny_set / "train" / "r_5.png"
    before = contents(tiny_copy)
    with pytest.raises(Refusal, match="belongs to the job"):
        plenoprop.cut_out(photo, tiny_copy / "prop.glb", CutoutSettings(str(photo)))
    with pytest.raises(Refusal, match="belongs to the job"):
        plenoprop.mesh_field(tiny_job, tiny_copy / "Surface.PLY")
    with pytest.raises(Refusal, match="belongs to the job"):
        plenoprop.render_views(tiny_job, tiny_copy / "stages")
    with pytest.raises(Refusal, match="belongs to the job"):
        plenoprop.solve_poses(tiny_set, tiny_copy / "stages" / "inner")
    assert contents(tiny_copy) == before


def test_cameras_only_leaves_the_prop_after_a_photo_is_added(job, job_copy, photos, tmp_path):
    capture = shutil.copytree(photos.folder, tmp_path / "photos")
    synthetic.save(capture / "36.jpg", synthetic.trace(synthetic.ring(72)[1])[0])
    before = public_files(job_copy)
    scores = plenoprop.evaluate(job_copy)
    report = plenoprop.solve_poses(capture, job_copy, listener=(events := []).append)
    assert before.items() <= public_files(job_copy).items()
    assert plenoprop.evaluate(job_copy) == scores
    assert (report["folder"], report["stages"]["poses"]["posed"]) == ("newer-poses", 37)
    assert Topic.NEWER_RESULT in topics(events)
    old, new = (read_capture(folder).solve.cameras.values() for folder in (job_copy, job_copy / "newer-poses"))
    gaps = [np.linalg.norm(first.position - second.position) for first, second in zip(old, new, strict=False)]
    assert np.median(gaps) < 0.02  # they stand round the same prop


def test_a_new_release_renews_only_the_stages_that_it_changed(tiny_set, tiny_copy, monkeypatch):
    def revise(stage):
        monkeypatch.setitem(stages.KINDS, stage, replace(stages.KINDS[stage], revision=99))

    revise("asset")
    assert reused(plenoprop.reconstruct(tiny_set, tiny_copy, Settings(**TINY))) == list(stages.STAGE_NAMES[:-1])
    prop = (tiny_copy / "prop.glb").read_bytes()
    revise("poses")
    plenoprop.solve_poses(tiny_set, tiny_copy)
    assert np.load(tiny_copy / "stages" / "poses.npz")["revision"] == 99
    assert (tiny_copy / "prop.glb").read_bytes() == prop
    revise("field")
    assert plenoprop.render_views(tiny_copy, tiny_copy.parent / "views")


def test_a_painted_map_is_kept_beside_the_new_one(tiny_set, tiny_copy):
    plenoprop.reconstruct(tiny_set, tiny_copy, Settings(**TINY, formats="png"))
    picture = Image.open(file := tiny_copy / "export" / "prop_base_colour.png")
    picture.putpixel((0, 0), (1, 2, 3))
    picture.save(file)
    painted = file.read_bytes()
    (tiny_copy / "export" / "notes.txt").write_text("mine")
    done = run("reconstruct", tiny_set, "-o", tiny_copy, *options(TINY), "--formats=png", "--size=0.3")
    assert file.with_name("prop_base_colour.yours.png").read_bytes() == painted != file.read_bytes()
    assert "prop_base_colour.yours.png" in done.stderr
    assert "prop_base_colour.yours.png" in report_in(tiny_copy)["cautions"][-1]
    plenoprop.reconstruct(tiny_set, tiny_copy, Settings(**TINY))
    assert sorted(contents(tiny_copy / "export")) == ["notes.txt", "prop_base_colour.yours.png"]


@pytest.mark.parametrize("formats", ["", "obj"])
@pytest.mark.parametrize("edit", ["", "# edited\n"], ids=["as written", "edited"])
def test_an_export_that_is_baked_onto_is_kept(tiny_set, tiny_copy, formats, edit):
    plenoprop.reconstruct(tiny_set, tiny_copy, Settings(**TINY, formats="obj"))
    mesh = tiny_copy / "export" / "prop.obj"
    mesh.write_text(text := mesh.read_text() + edit)
    report = plenoprop.reconstruct(tiny_set, tiny_copy, Settings(**TINY, formats=formats, retopology=str(mesh)))
    assert (tiny_copy / report["settings"]["retopology"]).read_text() == text


@pytest.mark.long
def test_a_prop_from_other_photos_is_not_replaced_but_moved(posed_set, tiny_copy):
    prop = (tiny_copy / "prop.glb").read_bytes()
    report = plenoprop.reconstruct(posed_set, tiny_copy, Settings(**TINY))
    assert (tiny_copy / "earlier" / "prop.glb").read_bytes() == prop
    assert "made from other photos" in report["cautions"][-1]


@pytest.mark.long
def test_a_retouched_mask_stays_with_its_photo_and_a_deleted_one_is_made_again(turntable_job, tmp_path):
    folder = shutil.copytree(turntable_job.folder, tmp_path / "copy")
    capture = folder / "photos"
    out = folder / "out"
    first, second = (photo.mask for photo in read_capture(out).photos[:2])
    Image.open(first).convert("L").filter(ImageFilter.MaxFilter(5)).save(first)
    retouched = first.read_bytes()
    made = second.read_bytes()
    second.unlink()
    assert "field" not in reused(plenoprop.train_field(capture, out, Settings(**TINY)))
    assert (first.read_bytes(), second.read_bytes()) == (retouched, made)
    plenoprop.solve_poses(capture, out)
    assert read_capture(out).photos[0].mask.read_bytes() == retouched
    (capture / "1_17.jpg").unlink()
    plenoprop.train_field(capture, out, Settings(**TINY))
    assert read_capture(out).photos[0].mask.read_bytes() == retouched


@pytest.mark.parametrize(("change", "stop"), [("holdout", signal.SIGINT), ("photos", signal.SIGTERM)])
def test_a_job_that_is_interrupted_at_the_surface_leaves_the_last_one_whole(tiny_set, tmp_path, change, stop):
    capture = shutil.copytree(tiny_set, tmp_path / "set")
    (capture / "transforms_test.json").unlink()  # a test split would overrule the holdout
    out = tmp_path / "out"
    settings = TINY | {"holdout": 8}
    plenoprop.reconstruct(capture, out, Settings(**settings))
    before = public_files(out)
    scores = plenoprop.evaluate(out)

    if change == "photos":
        (capture / "train" / "r_5.png").unlink()
    else:
        settings["holdout"] = 5
    words = [PLENOPROP, "reconstruct", capture, "-o", out, *options(settings)]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        assert "unchanged" not in next(line for line in process.stderr if line.startswith("surface"))
        process.send_signal(stop)
        process.stderr.read()

    assert process.returncode
    assert public_files(out) == before
    assert plenoprop.evaluate(out) == scores
    assert "field" in reused(plenoprop.train_field(capture, out, Settings(**settings)))


def test_training_over_a_finished_job_mixes_no_reports(tiny_set, tiny_copy):
    before = public_files(tiny_copy)
    settings = Settings(**TINY, scene="360")  # a slow machine trains no less in a shorter time
    report = plenoprop.train_field(tiny_set, tiny_copy, settings)
    assert before.items() <= public_files(tiny_copy).items()
    assert report == report_in(tiny_copy / "newer-train")
    assert list(report["stages"]) == ["photos", "poses", "segment", "field"]
    old, new = plenoprop.evaluate([tiny_copy, tiny_copy / "newer-train"])
    assert old["held_out"]["psnr"] != new["held_out"]["psnr"]
    finished = plenoprop.reconstruct(tiny_set, tiny_copy, settings)
    assert finished["stages"]["field"]["token"] == report["stages"]["field"]["token"]
    assert not (tiny_copy / "newer-train").exists()


def rewrite_field(job, change):
    with np.load(file := job / "stages" / "field.npz") as archive:
        arrays = dict(archive)
    change(arrays)
    np.savez(file, **arrays)


def test_a_stage_with_a_renamed_array_is_named_and_made_afresh(tiny_set, tiny_copy, tmp_path):
    rewrite_field(tiny_copy, lambda arrays: arrays.update(sigma=arrays.pop("density")))
    with pytest.raises(Refusal, match=r"field\.npz is damaged: it has no array called density"):
        plenoprop.render_views(tiny_copy, tmp_path / "views")
    assert reused(plenoprop.train_field(tiny_set, tiny_copy, Settings(**TINY))) == ["photos", "poses", "segment"]


def test_a_stage_of_a_later_layout_is_named(tiny_copy, tmp_path):
    rewrite_field(tiny_copy, lambda arrays: arrays.update(layout=99))
    with pytest.raises(Refusal, match=r"layout 99.* Upgrade"):
        plenoprop.render_views(tiny_copy, tmp_path / "views")


def test_a_job_is_evaluated_wherever_it_and_its_photos_go(tiny_set, tmp_path):
    capture = shutil.copytree(tiny_set, tmp_path / "work" / "set")
    plenoprop.train_field(capture, tmp_path / "work" / "out", Settings(quality="draft", seconds=0.01))

    def score(job, **settings):
        return plenoprop.evaluate(job, EvaluateSettings(**settings))[0]["held_out"]

    wanted = score(tmp_path / "work" / "out")
    shutil.unpack_archive(shutil.make_archive(tmp_path / "all", "zip", tmp_path / "work"), copy := tmp_path / "copy")
    shutil.rmtree(tmp_path / "work")
    assert score(copy / "out") == wanted
    (copy / "down").mkdir()
    job = (copy / "out").rename(copy / "down" / "out")
    assert score(job) == wanted
    elsewhere = (copy / "set").rename(tmp_path / "elsewhere")
    with pytest.raises(Refusal, match=r"looked for them at .*set.*--capture"):
        score(job)
    assert plenoprop.render_views(job, tmp_path / "views")
    with pytest.raises(Refusal, match="does not hold the photos"):
        score(job, capture=str(tmp_path / "views"))
    assert score(job, capture=str(elsewhere)) == wanted == score(job)
    assert reused(plenoprop.train_field(elsewhere, job, Settings(quality="draft", seconds=0.01)))[-1] == "field"


def test_a_job_without_its_stages_is_still_measured_against_a_reference(tiny_copy, tmp_path):
    shutil.rmtree(tiny_copy / "stages")
    trimesh.load_mesh(tiny_copy / "surface.ply").export(reference := tmp_path / "true.ply")
    (scores,) = plenoprop.evaluate(tiny_copy, EvaluateSettings(reference=str(reference), aligned=True))
    assert scores["shape"]["f_score"] > 0.99
    assert "field was deleted" in scores["note"]
    with pytest.raises(Refusal, match="it was deleted"):
        plenoprop.mesh_field(tiny_copy, tmp_path / "a.ply", MeshSettings())
