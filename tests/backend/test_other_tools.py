"""Folders and files as other tools write them, and ours as those tools read them."""

import json
import os
import shutil
import sys
from dataclasses import replace

import av
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

import plenoprop
import synthetic
from plenoprop import Refusal, Settings
from plenoprop.capture.photos import decode, inspect
from plenoprop.capture.read import read_capture
from plenoprop.export.clouds import write_cloud
from plenoprop.geometry import OPENGL_FROM_OPENCV, Lens, transform
from plenoprop.protocol.transfer import walk_inputs
from programs import cameras_in


def save_flat(path, level, size=(40, 30)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size, level).save(path)


def data_set(folder, name="transforms.json", **fields):
    frames = []
    for number, camera in enumerate(synthetic.ring(12)):
        save_flat(folder / "images" / f"{number}.png", 10 * number)
        matrix = (camera.pose @ OPENGL_FROM_OPENCV).tolist()
        frames.append({"file_path": f"images/{number}.png", "transform_matrix": matrix})
    (folder / name).write_text(json.dumps({"w": 40, "h": 30, "fl_x": 50, "frames": frames} | fields))
    return folder


@pytest.mark.parametrize(
    ("fields", "terms"),
    [
        ({"k4": 0.04, "latlong": False, "rolling_shutter": [0, 0, 0]}, {"k4": 0.04}),
        ({"distortion_params": [1, 2, 3, 4, 5, 6]}, {"k1": 1, "k2": 2, "k3": 3, "k4": 4, "p1": 5, "p2": 6}),
        ({"camera_model": "OPENCV_FISHEYE", "k4": 0.01}, {"k4": 0.01, "fisheye": True}),
        ({"is_fisheye": True}, {"fisheye": True}),
    ],
)
def test_a_lens_is_read_whole(tmp_path, fields, terms):
    assert cameras_in(data_set(tmp_path, **fields))["3.png"].lens == Lens(40, 30, 50, 50, 20, 15, **terms)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("latlong", True),
        ("equirectangular", True),
        ("ftheta_p1", 0.002),
        ("rolling_shutter", [0, 0, 1]),
        ("fisheye_crop_radius", 700),
        ("camera_model", "EQUIRECTANGULAR"),
        ("distortion_params", [0.1]),
        ("test_filenames", "images/0.png"),
    ],
)
def test_a_field_that_cannot_be_honoured_is_refused_by_name(tmp_path, key, value):
    with pytest.raises(Refusal, match=key):
        read_capture(data_set(tmp_path, **{key: value}))


def test_splits_and_points_are_honoured_whatever_the_files_letter_case(tmp_path):
    points = np.random.default_rng(0).random((5, 3))
    write_cloud(tmp_path / "sparse_pc.ply", points, np.full((5, 3), 200))
    splits = {"train_filenames": [f"images/{n}.png" for n in range(9)], "test_filenames": ["./images/10.png"]}
    capture = read_capture(data_set(tmp_path, "transforms.JSON", ply_file_path="sparse_pc.ply", **splits))
    assert (len(capture.photos), capture.held_out(0)) == (10, {"images/10.png"})
    assert capture.passed_over == dict.fromkeys(["images/11.png", "images/9.png"], "the data set does not use it")
    np.testing.assert_allclose(capture.solve.points, points, atol=1e-6)
    assert capture.solve.colours.tolist() == [[200] * 3] * 5


def test_small_copies_stand_in_for_missing_photos(tmp_path):
    data_set(tmp_path)
    shutil.rmtree(tmp_path / "images")
    for number, factor in np.ndindex(12, 2):
        save_flat(tmp_path / f"images_{2 + 3 * factor}" / f"{number}.png", number, (8, 6) if factor else (20, 15))
    assert {camera.lens for camera in cameras_in(tmp_path).values()} == {Lens(20, 15, 25, 25, 10, 7.5)}


def test_of_a_phone_apps_export_each_photo_is_used_once_and_the_rest_named(tmp_path):
    folders = {"images": "jpg", "corrected_images": "jpg", "depth": "png", "confidence": "png"}
    for place, (folder, suffix) in enumerate(folders.items()):
        for number in range(9):
            save_flat(tmp_path / "keyframes" / folder / f"{number}.{suffix}", 60 * place + 5 * number)
    capture = read_capture(tmp_path)
    assert [photo.name for photo in capture.photos] == [f"keyframes/images/{number}.jpg" for number in range(9)]
    assert (len(capture.passed_over), capture.left_out) == (27, {})
    assert "second copy" in capture.passed_over["keyframes/corrected_images/0.jpg"]


def test_a_props_name_is_not_taken_for_a_map(tmp_path):
    for number in range(9):
        save_flat(tmp_path / f"depth_gauge_{number}.png", number)
    assert len(read_capture(tmp_path).photos) == 9


@pytest.mark.parametrize("naming", ["{}.jpg.mask.png", "{}_mask.png", "{}.jpg.png"])
def test_masks_beside_the_photos_are_masks(tmp_path, naming):
    for number in range(9):
        save_flat(tmp_path / f"{number}.jpg", 20 * number)
        save_flat(tmp_path / naming.format(number), 255)
    capture = read_capture(tmp_path)
    assert [photo.mask.name for photo in capture.photos] == [naming.format(number) for number in range(9)]
    assert capture.passed_over == {}
    assert [photo.mask for photo in read_capture(tmp_path, "none").photos] == [None] * 9


def test_a_linked_folder_is_read_and_sent_and_a_loop_is_not(tmp_path):
    for number in range(10):
        save_flat(tmp_path / ("capture" if number < 5 else "card") / f"{number}.png", number)
    (tmp_path / "capture" / "more").symlink_to(tmp_path / "card")
    (tmp_path / "capture" / "up").symlink_to(tmp_path)
    capture = read_capture(tmp_path / "capture")
    assert [photo.name for photo in capture.photos] == [f"{'more/' * (n > 4)}{n}.png" for n in range(10)]
    assert tmp_path / "card" in capture.folders()
    assert len(list(walk_inputs({"capture": tmp_path / "capture"}))) == 10


def test_photos_beside_the_images_folder_are_named_with_a_caution(photos, tmp_path):
    shutil.copytree(photos.folder, tmp_path / "set" / "images", ignore=shutil.ignore_patterns("[123]?.jpg"))
    shutil.copy(photos.folder / "10.jpg", tmp_path / "set")
    report = plenoprop.solve_poses(tmp_path / "set", tmp_path / "out")
    assert list(report["passed_over"]) == ["10.jpg"]
    assert report["caution_topics"] == ["skipped-input"]
    assert "outside the images folder" in (tmp_path / "out" / "report.html").read_text("utf-8")


@pytest.mark.parametrize("suffix", ["hif", "avif"])
@pytest.mark.parametrize(("transfer", "white"), [(16, 0.5807), (18, 0.75)], ids=["PQ", "HLG"])
def test_an_hdr_stills_white_is_white(tmp_path, suffix, transfer, white):
    path = tmp_path / f"a.{suffix}"
    signal = np.full((64, 64, 3), round(65535 * white), np.uint16)
    if suffix == "hif":
        heif = pillow_heif.from_bytes("RGB;16", (64, 64), signal.tobytes())
        heif.save(path, quality=95, save_nclx_profile=True, color_primaries=9, transfer_characteristics=transfer)
    else:
        with av.open(path, "w") as container:
            stream = container.add_stream("libsvtav1", 1, width=64, height=64, pix_fmt="yuv420p10le")
            stream.codec_context.color_primaries, stream.codec_context.color_trc = 9, transfer
            frame = av.VideoFrame.from_ndarray(signal, "rgb48le").reformat(format="yuv420p10le")
            container.mux([*stream.encode(frame), *stream.encode()])
    assert decode(inspect("a", path))[9, 9, :3] == pytest.approx([231] * 3, abs=4)  # with room above for highlights


def test_a_huge_mask_is_refused(tmp_path):
    save_flat(tmp_path / "a.png", 9)
    Image.new("1", (16_000, 12_000)).save(tmp_path / "mask.png")
    photo = inspect("a.png", tmp_path / "a.png")
    with pytest.raises(Refusal, match=r"mask .* has over 170 megapixels"):
        decode(replace(photo, mask=tmp_path / "mask.png"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems' names are always Unicode")
def test_our_cameras_fit_rotated_photos_as_nerfstudio_and_colmap_read_them(photos, tmp_path):
    (tmp_path / "photos").mkdir()
    for number, name in enumerate(list(photos.cameras)[:12]):
        tags = Image.Exif()
        tags[ExifTags.Base.Orientation] = (1, 6, 8)[number % 3]
        Image.open(photos.folder / name).save(tmp_path / "photos" / os.fsdecode(b"caf\xe9" + name.encode()), exif=tags)
    out = tmp_path / "out"
    report = plenoprop.solve_poses(tmp_path / "photos", out, Settings(formats="colmap"))
    assert b"caf\xe905.jpg" in (out / "export" / "colmap" / "images.bin").read_bytes()
    written = json.loads((out / "transforms.json").read_text())
    cloud = read_capture(out).solve
    assert len(cloud.points) == report["stages"]["poses"]["points"]
    agreements = []
    for frame in written["frames"]:
        picture = np.asarray(Image.open(out / frame["file_path"]))  # with no regard to its tags
        assert picture.shape[:2] == (frame["h"], frame["w"])
        x, y, z = transform(np.linalg.inv(frame["transform_matrix"]), cloud.points).T
        columns, rows = frame["cx"] - frame["fl_x"] * x / z, frame["cy"] + frame["fl_y"] * y / z
        shown = (columns >= 0) & (columns < frame["w"]) & (rows >= 0) & (rows < frame["h"])
        levels = picture[rows[shown].astype(int), columns[shown].astype(int), 0]
        agreements.append(np.corrcoef(levels, cloud.colours[shown, 0])[0, 1])
    assert min(agreements) > 0.4
