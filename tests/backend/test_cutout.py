"""Cut-outs of a ring and a pair of bars, whose masks and depths are known."""

import codecs
import json

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image

import plenoprop
import synthetic
from plenoprop import CutoutSettings, Refusal, make_cutouts
from plenoprop.geometry import GLTF_FROM_WORLD, transform
from programs import plenoprop as run

Y, X = np.indices((200, 300))
RING = np.abs(np.hypot(X - 80, Y - 100) - 50) < 22
PAIR = ((np.abs(X - 200) < 25) | (np.abs(X - 270) < 20)) & (np.abs(Y - 100) < 70)
LABELS = (RING + 7 * PAIR).astype(np.uint8)
DEPTH = np.where(RING, 2 + X / 100, np.where(PAIR, 4.0, 9.0)).astype(np.float32)


def vertex_map(depth):
    rays = np.dstack([(X - 149.5) / 250, (Y - 99.5) / 250, np.ones(X.shape)])
    return (rays * depth[..., None]).astype(np.float32)


def iou(sheet, mask):
    """At four times the mask's resolution."""
    drawn = np.zeros((800, 1200), np.uint8)
    for corners in (sheet.uvs * [1200, -800] + [-0.5, 799.5])[sheet.faces]:
        cv2.fillConvexPoly(drawn, (16 * corners).round().astype(np.int32), 1, shift=4)
    wanted = np.kron(mask, np.ones((4, 4))) > 0
    return (wanted & (drawn > 0)).sum() / (wanted | (drawn > 0)).sum()


def test_holes_and_pieces_are_followed_and_lifted():
    ring, pair = make_cutouts(LABELS, vertex_map(DEPTH)).sheets
    assert (ring.name, pair.name) == ("mask_1", "mask_7")
    assert min(iou(ring, RING), iou(pair, PAIR)) > 0.97
    assert [trimesh.Trimesh(sheet.vertices, sheet.faces).euler_number for sheet in (ring, pair)] == [0, 2]
    u, v = (ring.uvs * [300, -200] + [0, 200]).astype(int).T
    np.testing.assert_array_equal(ring.vertices, vertex_map(DEPTH)[v, u])
    assert (trimesh.Trimesh(pair.vertices, pair.faces).face_normals[:, 2] < -0.99).all()  # towards the camera


def test_spill_onto_the_background_is_cut_off():
    dilated = cv2.dilate(PAIR.view(np.uint8), np.ones((9, 9)))
    (sheet,) = make_cutouts(dilated, vertex_map(DEPTH)).sheets
    assert np.ptp(sheet.vertices[:, 2]) == 0
    assert iou(sheet, PAIR) > 0.97


def test_a_body_behind_its_own_arm_is_kept_without_spikes():
    arm = PAIR & (np.abs(Y - 100) < 15)
    (sheet,) = make_cutouts({"a": PAIR}, vertex_map(np.where(arm, 1.5, DEPTH))).sheets
    assert set(sheet.vertices[:, 2]) == {1.5, 4}
    assert np.ptp(sheet.vertices[sheet.faces, 2], axis=1).max() == 0


@pytest.mark.parametrize("missing", [0, np.nan, 0.05])
def test_triangles_that_touch_missing_data_are_dropped(missing):
    sheet = make_cutouts(LABELS, vertex_map(np.where(Y > 120, missing, DEPTH))).sheets[1]
    assert (sheet.vertices[:, 2] == 4).all()
    assert iou(sheet, PAIR & (Y <= 120)) > 0.85


def test_bad_masks_are_named_and_the_rest_come_out():
    masks = {"empty": X < 0, "hair": (X == 5) & (Y < 90), "ring": RING}
    cutouts = make_cutouts(masks, None, CutoutSettings(background=True))
    assert [sheet.name for sheet in cutouts.sheets] == ["ring", "background"]
    assert all(np.ptp(sheet.vertices[:, 2]) == 0 for sheet in cutouts.sheets)
    assert cutouts.skipped == {"empty": "it is empty", "hair": "it is too thin to triangulate at 10 pixels"}
    with pytest.raises(Refusal, match=r"\(100, 300\), \(200, 300\)"):
        make_cutouts(LABELS, vertex_map(DEPTH)[:100])


@pytest.fixture
def frame(tmp_path):
    Image.fromarray(np.dstack([X * 0.8, Y, 0 * X]).astype(np.uint8)).save(tmp_path / "photo.png")
    Image.fromarray(LABELS).save(tmp_path / "labels.png")
    return tmp_path


@pytest.mark.parametrize("kind", ["npy", "yaml", "png", "opengl.npy"])
def test_every_kind_of_map_gives_the_same_sheets(frame, kind):
    np.save(frame / "map.npy", vertex_map(DEPTH))
    np.save(frame / "map.opengl.npy", vertex_map(DEPTH) * [1, -1, -1])
    storage = cv2.FileStorage(str(frame / "map.yaml"), cv2.FILE_STORAGE_WRITE)
    storage.write("vertices", vertex_map(DEPTH))
    storage.release()
    with_crlf = (frame / "map.yaml").read_bytes().replace(b"\n", b"\r\n")
    (frame / "map.yaml").write_bytes(codecs.BOM_UTF8 + with_crlf)
    Image.fromarray((DEPTH * 1000).round().astype(np.uint16)).save(frame / "map.png")
    settings = CutoutSettings(str(frame / "labels.png"), str(frame / f"map.{kind}"), lens="250")
    (written,) = plenoprop.cut_out(frame / "photo.png", frame / "a.glb", settings)
    meshes = trimesh.load_scene(written, process=False).geometry
    for sheet in make_cutouts(LABELS, vertex_map(DEPTH)).sheets:
        np.testing.assert_allclose(meshes[sheet.name].vertices, sheet.vertices * [1, -1, -1], atol=1e-3)


def test_an_obj_has_a_named_object_for_each_mask_file_and_shows_the_photo(frame):
    (frame / "masks").mkdir()
    for name, mask in (("tall tree", RING), ("pair", PAIR), ("small", PAIR[:50])):
        Image.fromarray(mask).save(frame / "masks" / f"{name}.png")
    done = run("cutout", frame / "photo.png", "--masks", frame / "masks", "-o", frame / "my cards.obj")
    assert "small.png is 300x50 and photo.png is 300x200" in done.stderr
    lines = (frame / "my cards.obj").read_text().splitlines()
    assert [line for line in lines if line.startswith("o ")] == ["o pair", "o tall_tree"]
    mesh = trimesh.load_mesh(frame / "my cards.obj")
    shown = trimesh.visual.uv_to_color(mesh.visual.uv, mesh.visual.material.image)[:, :2]
    np.testing.assert_allclose(shown, (mesh.vertices[:, :2] * [200, -200] + [150, 100]) * [0.8, 1], atol=4)


def write_sequence(folder):
    for number in (8, 9, 10):
        synthetic.save(folder / "frames" / f"shot_{number}.jpg", np.dstack([X / 300] * 3))
        synthetic.save(folder / "labels" / f"{number:04}.png", np.roll(RING, 10 * number - 80, 1))


def test_a_numbered_sequence(tmp_path):
    write_sequence(tmp_path)
    written = plenoprop.cut_out(tmp_path / "frames", tmp_path / "a.glb", CutoutSettings(str(tmp_path / "labels")))
    assert [path.name for path in written] == ["a_0008.glb", "a_0009.glb", "a_0010.glb"]
    assert np.diff([trimesh.load_mesh(path).bounds.mean(0)[0] for path in written]) == pytest.approx(0.05, abs=0.005)


def test_a_jobs_field_places_the_sheet_in_its_world(tiny_job, tiny_set, tmp_path):
    photo = tiny_set / "train" / "r_5.png"  # its alpha is the mask
    settings = CutoutSettings(str(photo), str(tiny_job), outline_step=4, grid_step=4)
    points = trimesh.load_mesh(plenoprop.cut_out(photo, tmp_path / "a.glb", settings)[0]).vertices
    truth_from_world = np.linalg.inv(json.loads((tiny_job / "report.json").read_text())["world_from_solve"])
    distances = synthetic.distance_to_prop(transform(truth_from_world @ GLTF_FROM_WORLD.T, points))
    assert np.median(np.abs(distances)) < 0.03
