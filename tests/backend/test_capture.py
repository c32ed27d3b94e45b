"""Photos, masks and posed data sets, as they are read."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

import synthetic
from plenoprop import Refusal
from plenoprop.capture.model import unique_labels
from plenoprop.capture.photos import decode, inspect
from plenoprop.capture.read import read_capture
from plenoprop.geometry import Camera

PICTURE = np.kron(np.random.default_rng(0).integers(30, 220, (3, 4, 3)), np.ones((16, 16, 1))).astype(np.uint8)
STORED_AS = {1: 0, 3: 2, 6: 1, 8: 3}  # EXIF orientation, anticlockwise turns


def save_turned(path, picture, orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    Image.fromarray(np.rot90(picture, STORED_AS[orientation])).save(path, exif=tags.tobytes(), quality=95)


@pytest.mark.parametrize("orientation", STORED_AS)
@pytest.mark.parametrize("suffix", ["JPG", "png", "webp", "tiff", "heic"])
def test_photos_come_out_upright(tmp_path, suffix, orientation):
    save_turned(tmp_path / f"a.{suffix}", PICTURE, orientation)
    photo = inspect("a", tmp_path / f"a.{suffix}")
    assert photo.size == (64, 48)
    assert np.abs(decode(photo)[..., :3] - PICTURE.astype(int)).mean() < 8
    assert decode(photo, 32).shape == (24, 32, 4)


def test_sixteen_bit_grey_is_not_clipped(tmp_path):
    Image.fromarray(np.full((8, 8), 0x4000, np.uint16)).save(tmp_path / "a.png")
    assert decode(inspect("a", tmp_path / "a.png"))[0, 0].tolist() == [64, 64, 64, 255]


def test_opaque_alpha_is_no_mask(tmp_path):
    Image.fromarray(PICTURE).convert("RGBA").save(tmp_path / "a.png")
    assert not inspect("a", tmp_path / "a.png").masked


def test_stray_files_are_passed_over(photos, tmp_path):
    capture = shutil.copytree(photos.folder, tmp_path / "images")
    for name in ("._00.jpg", ".DS_Store", "00.xmp", "broken.jpg"):
        (capture / name).write_text("not a picture")
    read = read_capture(tmp_path)
    assert [photo.name for photo in read.photos] == [f"images/{name}" for name in photos.cameras]
    assert list(read.left_out) == ["images/broken.jpg"]
    assert read.held_out(20) == {"images/00.jpg", "images/20.jpg"}


@pytest.mark.parametrize(("naming", "level"), [("{}.png", 255), ("{}.jpg.png", 1), ("{}_MASK.PNG", 255)])
def test_masks_under_their_usual_names_and_at_any_size(photos, tmp_path, naming, level):
    shutil.copytree(photos.folder, tmp_path / "images")
    (tmp_path / "masks").mkdir()
    right_half = Image.fromarray(np.tile(np.uint8([0] * 20 + [level] * 20), (30, 1)))
    for name in photos.cameras:
        right_half.save(tmp_path / "masks" / naming.format(name[:2]))
    assert decode(read_capture(tmp_path).photos[0])[0, [100, 300], 3].tolist() == [0, 255]
    assert not read_capture(tmp_path, "none").photos[0].masked
    (tmp_path / "masks" / naming.format("07")).unlink()
    with pytest.raises(Refusal, match=r"no mask for images/07\.jpg"):
        read_capture(tmp_path)


def test_labels_are_stems_where_those_are_unique():
    labels = unique_labels(["a/1.jpg", "b/1.jpg", "b/2.jpg", "a_1_jpg.png"])
    assert list(labels.values()) == ["a_1_jpg", "b_1_jpg", "2", "a_1_jpg_"]


def edited(posed_set, tmp_path, change, encoding="utf-8"):
    file = shutil.copytree(posed_set, tmp_path / "set") / "transforms_train.json"
    top = json.loads(file.read_text())
    change(top)
    file.write_text(json.dumps(top), encoding)
    return file.parent


def test_nerf_synthetic(posed_set):
    capture = read_capture(posed_set)
    assert capture.held_out(0) == {"test/r_0.png", "test/r_1.png", "test/r_2.png"}
    found = capture.solve.cameras["train/r_0.png"]
    true = synthetic.ring(27)[1]
    np.testing.assert_allclose(found.pose, true.pose, atol=1e-9)
    assert found.lens.fx == pytest.approx(210)
    assert all(photo.masked for photo in capture.photos)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_transforms_as_windows_saves_them(posed_set, tmp_path, encoding):
    def change(top):
        top.update(w=800, h=600, fl_x=840, cx=440)
        top["frames"][0]["file_path"] = ".\\train\\r_0.png"
        top["frames"][1]["file_path"] = "lost.png"

    capture = read_capture(edited(posed_set, tmp_path, change, encoding))
    assert capture.solve.cameras["train/r_0.png"].lens == replace(synthetic.LENS.resized(200, 150), cx=110)
    assert capture.left_out == {"lost.png": "its file is missing"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda top: top.pop("frames"), "list called frames"),
        (lambda top: top.pop("camera_angle_x"), "frame 1: give a positive fl_x"),
        (lambda top: top.update(camera_angle_x=50), "in radians"),
        (lambda top: top.update(fl_x="wide"), "fl_x must be a number"),
        (lambda top: top.update(w=300, h=300), "a 300x300 camera, but it is 200x150"),
        (lambda top: top.update(camera_model="FISHEYE624"), "FISHEYE624 is not supported"),
        (lambda top: top["frames"][2].update(transform_matrix=[1, 2]), "frame 3: transform_matrix must be"),
        (lambda top: top["frames"][2].update(transform_matrix=np.diag([1, 1, -1, 1]).tolist()), "not a rotation"),
        (lambda top: top["frames"][2].update(file_path="train/r_0"), "listed twice"),
    ],
)
def test_malformed_transforms_name_the_file_and_the_field(posed_set, tmp_path, change, message):
    with pytest.raises(Refusal, match=message) as refusal:
        read_capture(edited(posed_set, tmp_path, change))
    assert "transforms_train.json" in str(refusal.value)


def write_colmap_text(folder, cameras, point):
    folder.mkdir(parents=True)
    (folder / "cameras.txt").write_text("1 OPENCV 64 48 70 72 30 25 0.1 -0.05 0.01 0.02\n")
    lines = []
    for number, camera in enumerate(cameras, 1):
        camera_from_world = np.linalg.inv(camera.pose)
        pose = [*Rotation.from_matrix(camera_from_world[:3, :3]).as_quat(scalar_first=True), *camera_from_world[:3, 3]]
        lines += [f"{number} {' '.join(map(str, pose))} 1 {number}.png", "1 1 1"]
    (folder / "images.txt").write_text("\n".join(lines) + "\n")
    track = " ".join(f"{number} 0" for number in range(1, len(cameras) + 1))
    (folder / "points3D.txt").write_text(f"1 {' '.join(map(str, point))} 10 20 30 0.5 {track}\n")


@pytest.mark.parametrize(("binary", "orientation"), [(False, 1), (True, 6), (False, 3), (False, 8)])
def test_a_colmap_model_projects_as_pycolmap_does(tmp_path, binary, orientation):
    """COLMAP poses the stored pixels, so a rotation tag has to turn its cameras too."""
    model = tmp_path / "sparse" / "1"
    point = [0.3, 0.4, 0.8]
    write_colmap_text(model, synthetic.ring(9), point)
    write_colmap_text(tmp_path / "sparse" / "0", synthetic.ring(3), point)
    code = f"m = pycolmap.Reconstruction({str(model)!r}); print(*m.images[1].project_point({point}))"
    if binary:
        code += f"; m.write_binary({str(model)!r})"
    stored = np.array(subprocess.check_output([sys.executable, "-c", "import zlib, pycolmap; " + code]).split(), float)
    if binary:
        for text in model.glob("*.txt"):
            text.unlink()
    picture = np.zeros((48, 64, 3), np.uint8)
    picture[int(stored[1]), int(stored[0])] = 255
    (tmp_path / "images").mkdir()
    for number in range(1, 10):
        save_turned(tmp_path / "images" / f"{number}.png", np.rot90(picture, -STORED_AS[orientation]), orientation)
    capture = read_capture(tmp_path)
    ((u, v),), _ = capture.solve.cameras["images/1.png"].project(capture.solve.points)
    assert len(capture.photos) == 9
    assert decode(capture.photos[0])[int(v), int(u), 0] == 255
    assert sorted(np.abs(np.array([u, v]) % 1 - 0.5)) == pytest.approx(sorted(np.abs(stored % 1 - 0.5)), abs=1e-6)
    assert capture.solve.colours.tolist() == [[10, 20, 30]]


def test_a_broken_colmap_model_is_refused(tmp_path):
    write_colmap_text(tmp_path / "sparse", synthetic.ring(9), [0, 0, 0])
    (tmp_path / "sparse" / "images.txt").unlink()
    with pytest.raises(Refusal, match="sparse is not a whole COLMAP model"):
        read_capture(tmp_path)


def test_four_quarter_turns_are_none():
    camera = Camera(replace(synthetic.LENS, cx=190, fy=400, p1=0.1, p2=0.2), synthetic.ring(4)[1].pose)
    turned = camera
    for _ in range(4):
        turned = turned.turned_clockwise()
    assert turned.lens == camera.lens
    np.testing.assert_array_equal(turned.pose, camera.pose)


def test_nsvf_with_its_splits_and_either_form_of_intrinsics(tmp_path):
    cameras = synthetic.ring(12, synthetic.LENS.resized(40, 30))
    synthetic.write_nsvf(tmp_path, cameras)
    capture = read_capture(tmp_path)
    assert capture.test_split == {"rgb/1_00.png", "rgb/1_09.png"}
    np.testing.assert_allclose(capture.solve.cameras["rgb/0_03.png"].pose, cameras[3].pose, atol=1e-9)
    (tmp_path / "intrinsics.txt").write_text("\ufeff42 20 15 0.\r\n0. 0. 0.\r\n0.\r\n1.\r\n40 30\r\n", "utf-8")
    assert read_capture(tmp_path).solve.cameras["rgb/0_03.png"].lens == capture.solve.cameras["rgb/0_03.png"].lens
    (tmp_path / "pose" / "0_03.txt").write_text("1,5 0 0")
    with pytest.raises(Refusal, match=r"0_03\.txt must hold only numbers"):
        read_capture(tmp_path)


def test_llff_pairs_poses_with_photos_in_order(tmp_path):
    cameras = synthetic.ring(9, synthetic.LENS.resized(40, 30))
    synthetic.write_llff(tmp_path, cameras, nearest=1.5)
    found = read_capture(tmp_path).solve.cameras["images_4/03.png"]
    np.testing.assert_allclose(found.pose, cameras[3].pose, atol=1e-9)
    assert found.lens == cameras[3].lens
    (tmp_path / "images_4" / "00.png").unlink()
    with pytest.raises(Refusal, match=r"has 9 poses and .* has 8 photos"):
        read_capture(tmp_path)
