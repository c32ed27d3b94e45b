"""Videos, RAW files, colour profiles, and the files that lie about beside photos."""

import shutil
from fractions import Fraction

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageCms, ImageFilter, TiffImagePlugin

import plenoprop
import synthetic
from plenoprop import Refusal, Settings, srgb
from plenoprop.capture import hdr
from plenoprop.capture.linear import decode_linear
from plenoprop.capture.model import Capture
from plenoprop.capture.photos import decode, inspect
from plenoprop.capture.preparing import screen, with_frames, with_previews, with_shared_brightness
from plenoprop.capture.read import read_capture
from plenoprop.progress import Meter
from synthetic import write_video

BLOCKS = np.kron(np.random.default_rng(0).integers(40, 215, (6, 60, 3)), np.ones((16, 16, 1))).astype(np.uint8)


def panning(count, picture=BLOCKS):
    return [picture[:, 3 * number : 3 * number + 128] for number in range(count)]


def frame_number(photo):
    return int(photo.path.stem[-6:])


def frames_of(path, tmp_path):
    return with_frames(read_capture(path), "auto", tmp_path / "cache", Meter()).photos


@pytest.mark.parametrize("turn", [0, 90, -90, 180])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_video_comes_out_upright_in_its_own_colours(tmp_path, turn, mirrored):
    stored = [np.rot90(np.fliplr(frame) if mirrored else frame, -turn // 90) for frame in panning(20)]
    write_video(tmp_path / "clip é.MOV", stored, turn, mirrored=mirrored, colorspace=1)
    photo = frames_of(tmp_path / "clip é.MOV", tmp_path)[3]
    assert photo.name.startswith("clip é.MOV/clip é_0000")
    assert np.abs(decode(photo)[..., :3] - panning(20)[frame_number(photo)].astype(int)).mean() < 3


def test_a_videos_tags_need_not_be_utf_8(tmp_path):
    video = tmp_path / "a.mkv"
    write_video(video, panning(20))
    video.write_bytes(video.read_bytes().replace(b"Lavf", b"L\xe9vf"))
    assert len(frames_of(video, tmp_path)) > 8


def test_a_video_with_no_decoder_is_named(tmp_path):
    video = tmp_path / "a.mkv"
    write_video(video, panning(20))
    video.write_bytes(video.read_bytes().replace(b"V_MPEG4/ISO/AVC", b"V_MPEG9/ISO/XYZ"))
    with pytest.raises(Refusal, match="no decoder"):
        read_capture(video)


def test_frames_are_sharp_and_spread_by_motion(tmp_path):
    moving = [
        np.array(Image.fromarray(frame).filter(ImageFilter.BoxBlur(3 * (n % 2))))
        for n, frame in enumerate(panning(240))
    ]
    write_video(tmp_path / "a.mp4", moving[:1] * 120 + moving)
    numbers = np.array([frame_number(photo) for photo in frames_of(tmp_path / "a.mp4", tmp_path)])
    assert 45 <= len(numbers) <= 60
    assert (numbers < 120).sum() <= 1  # the pause
    assert (numbers % 2 == 0).mean() > 0.95
    assert np.diff(numbers[1:]).max() <= 10


@pytest.mark.parametrize(("transfer", "grey", "white"), [(hdr.HLG, 0.38, 0.75), (hdr.PQ, 0.38, 0.58)])
def test_hdr_is_tone_mapped(tmp_path, transfer, grey, white):
    """The signal levels of a grey card and a white one are BT.2408's."""
    levels = np.tile(np.repeat([grey, white, 1.0, 0.0], 32), (96, 8))[..., None].repeat(3, 2)
    levels[:30] = BLOCKS[:30, :, :1].repeat(2, 1)[:, :1024] / 400
    frames = panning(12, (levels * 65535).astype(np.uint16))
    write_video(tmp_path / "a.mp4", frames, pixels="yuv420p10le", color_trc=transfer, color_primaries=9, colorspace=9)
    photo = frames_of(tmp_path / "a.mp4", tmp_path)[0]
    shown = decode(photo)[48, np.array([22, 54, 86, 118]) - 3 * frame_number(photo) - 6, 1]
    assert shown.tolist() == pytest.approx([100, 231, 252, 0], abs=6)


def test_videos_and_photos_make_one_capture(photos, tmp_path):
    capture = shutil.copytree(photos.folder, tmp_path / "capture")
    for name, start in (("a.mp4", 0), ("b.mkv", 20), ("00.mov", 40)):  # the last is a Live Photo's clip
        write_video(capture / name, panning(60)[start : start + 20])
    (capture / "broken.mp4").write_text("#EXTM3U\n#EXTINF:1,\na.mp4\n")
    sources = {photo.name.partition("/")[0] for photo in frames_of(capture, tmp_path)}
    assert sources == {"a.mp4", "b.mkv", *photos.cameras}
    assert read_capture(capture).left_out == {"broken.mp4": "its file cannot be read as a video"}


def test_limits_are_refused_from_headers(tmp_path):
    write_video(tmp_path / "long.mp4", panning(40), rate=Fraction(1, 60))
    with pytest.raises(Refusal, match="over 30 minutes"):
        read_capture(tmp_path / "long.mp4")
    (tmp_path / "huge.ppm").write_bytes(b"P6 14000 13000 255 ")
    with pytest.raises(Refusal, match="over 170 megapixels"):
        read_capture(tmp_path)
    for number in range(2000):
        (tmp_path / f"{number}.jpg").touch()
    with pytest.raises(Refusal, match="over 2,000 photos"):
        read_capture(tmp_path)


def write_dng(path, picture, orientation=1):
    """A Bayer mosaic of linear sRGB."""
    linear = ((picture / 255 + 0.055) / 1.055) ** 2.4
    y, x = np.indices(picture.shape[:2])
    mosaic = (linear[y, x, y % 2 + x % 2] * 65535).astype(np.uint16)

    tags = TiffImagePlugin.ImageFileDirectory_v2()
    matrix = [3.2406, -1.5372, -0.4986, -0.9689, 1.8758, 0.0415, 0.0557, -0.204, 1.057]
    entries = {  # each tag's TIFF type and value
        ExifTags.Base.DNGVersion: (1, b"\1\4\0\0"),
        ExifTags.Base.CFARepeatPatternDim: (3, (2, 2)),
        33422: (1, b"\0\1\1\2"),  # TIFF/EP's CFAPattern
        ExifTags.Base.ColorMatrix1: (10, tuple(matrix)),
        ExifTags.Base.AsShotNeutral: (5, (1.0, 1.0, 1.0)),
        ExifTags.Base.Orientation: (3, orientation),
        ExifTags.Base.Make: (2, "Test"),
    }
    for tag, (kind, value) in entries.items():
        tags.tagtype[tag] = kind
        tags[tag] = value
    Image.fromarray(mosaic).save(path, "TIFF", tiffinfo=tags)
    grey, bayer = (b"\x06\x01\x03\x00\x01\x00\x00\x00" + code for code in (b"\x01\x00", b"\x23\x80"))
    path.write_bytes(path.read_bytes().replace(grey, bayer, 1))


def test_raw_is_developed_upright_and_yields_to_its_jpeg(photos, tmp_path):
    picture = BLOCKS[:, :128].copy()
    picture[:16, :16] = 255
    write_dng(tmp_path / "a.DNG", np.rot90(picture), 6)
    photo = inspect("a.DNG", tmp_path / "a.DNG")
    assert photo.size == (128, 96)
    assert np.median(np.abs(decode(photo)[..., :3] - picture.astype(int))) < 4
    capture = shutil.copytree(photos.folder, tmp_path / "capture" / "JPG").parent
    (capture / "RAW").mkdir()
    for name in ("JPG/00.dng", "RAW/01.DNG", "RAW/alone.dng"):
        write_dng(capture / name, np.tile(np.roll(picture, len(name), 1), (3, 3, 1)))
    names = [photo.name for photo in read_capture(capture).photos]
    assert [name for name in names if "JPG/" not in name or "dng" in name] == ["RAW/alone.dng"]


def test_raw_files_share_one_brightness_and_keep_their_depth(tmp_path):
    picture = BLOCKS[:, :128] / 2
    for name, scale in (("a", 1), ("b", 1), ("c", 0.5)):
        write_dng(tmp_path / f"{name}.dng", picture * scale)
    photos = with_shared_brightness(
        Capture(tmp_path, [inspect(file.name, file) for file in sorted(tmp_path.iterdir())])
    ).photos
    assert np.quantile(decode(photos[0])[..., :3], 0.99) > 230
    assert decode(photos[2])[..., :3].mean() < 0.65 * decode(photos[0])[..., :3].mean()
    assert np.quantile(decode(inspect("c", tmp_path / "c.dng"))[..., :3], 0.99) > 230  # as `cutout` reads it
    light, ceiling = decode_linear(photos[2], 128)
    expected = photos[2].brightness * srgb.to_linear(picture / 2 / 255)
    assert np.median(np.abs(light[..., :3] / expected - 1)) < 0.01
    assert ceiling > 3  # the sensor had room above white


@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_sixteen_bits_are_read_in_full(tmp_path, suffix):
    levels = np.tile(np.arange(3000, 3256, dtype=np.uint16)[:, None] * np.uint16([1, 2, 3]), (64, 1, 1))
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), levels[..., ::-1])
    light, _ = decode_linear(inspect("a", tmp_path / f"a.{suffix}"), 256)
    np.testing.assert_allclose(light[..., :3], srgb.to_linear(levels / 65535), rtol=1e-3)


def test_an_hdr_still_keeps_what_is_brighter_than_white(tmp_path):
    signal = np.full((64, 64, 3), 0.7518 * 65535, np.uint16)  # PQ's for 1,000 cd/m²
    still = pillow_heif.from_bytes("RGB;16", (64, 64), signal.tobytes())
    still.save(tmp_path / "a.heic", quality=-1, color_primaries=hdr.BT2020, transfer_characteristics=hdr.PQ)
    light, ceiling = decode_linear(inspect("a", tmp_path / "a.heic"), 64)
    assert light[32, 32, :3] == pytest.approx(1000 / hdr.REFERENCE_WHITE, rel=0.03)
    assert ceiling > 40


def test_display_p3_is_converted(tmp_path):
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.292, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, values in primaries.items():
        offset = int.from_bytes(profile[profile.index(tag) + 4 :][:4]) + 8
        profile[offset : offset + 12] = (np.array(values) * 65536).round().astype(">i4").tobytes()
    renamed = bytes(profile).replace("sRGB".encode("utf-16-be"), "P3  ".encode("utf-16-be"))
    Image.new("RGB", (8, 8), (200, 100, 50)).save(tmp_path / "a.png", icc_profile=renamed)
    assert decode(inspect("a", tmp_path / "a.png"))[0, 0, :3].tolist() == pytest.approx([215, 93, 31], abs=2)


def test_a_large_photo_that_is_slow_to_decode_is_decoded_once(photos, tmp_path):
    capture = shutil.copytree(photos.folder, tmp_path / "capture")
    Image.open(capture / "00.jpg").resize((1600, 1200)).save(capture / "00.big.tiff")
    photo = with_previews(read_capture(capture), tmp_path).photos[0]
    first = decode(photo, 500)
    photo.path.unlink()
    np.testing.assert_array_equal(decode(photo, 500), first)


def test_cut_off_and_blurred_photos_are_left_out_by_name(photos, tmp_path):
    capture = shutil.copytree(photos.folder, tmp_path / "capture")
    whole = (capture / "02.jpg").read_bytes()
    (capture / "01.jpg").write_bytes((capture / "01.jpg").read_bytes()[:9000])
    (capture / "02.jpg").write_bytes(whole[:9000].ljust(len(whole), b"\0"))
    Image.open(capture / "03.jpg").filter(ImageFilter.GaussianBlur(3)).save(capture / "03.jpg", quality=95)
    Image.open(capture / "04.jpg").filter(ImageFilter.BoxBlur((8, 0))).save(capture / "04.jpg", quality=95)
    Image.open(capture / "05.jpg").resize((80, 60)).save(capture / "small.jpg")
    shutil.copy(capture / "06.jpg", capture / "06_thumb.jpg")
    read = read_capture(capture)
    assert len(read.photos) == 36
    assert read.left_out == {}
    damaged = "its file is cut off or damaged"
    blurred = "it is badly blurred"
    assert screen(read, Meter())[0] == {"01.jpg": damaged, "02.jpg": damaged, "03.jpg": blurred, "04.jpg": blurred}


def test_a_video_is_posed_and_gps_tags_reach_no_output(photos, tmp_path):
    capture = tmp_path / "capture"
    capture.mkdir()
    frames = [np.array(Image.open(photos.folder / name)) for name in list(photos.cameras)[:24]]
    write_video(capture / "walk.mp4", frames, rate=4)
    tags = Image.Exif()
    tags.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "secret-datum"
    for name in list(photos.cameras)[24:]:
        Image.open(photos.folder / name).save(capture / name, exif=tags, quality=95)
    report = plenoprop.solve_poses(capture, tmp_path / "out", Settings(formats="undistorted,colmap"))
    assert report["stages"]["poses"]["posed"] >= 30
    assert len(read_capture(tmp_path / "out").photos) == report["stages"]["poses"]["posed"]
    assert b"secret-datum" in (capture / "30.jpg").read_bytes()
    assert not any(b"secret-datum" in file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file())
    assert synthetic.LENS.width == Image.open(tmp_path / "out" / "export" / "undistorted" / "30.jpg").width
