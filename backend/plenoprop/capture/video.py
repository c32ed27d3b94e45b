"""Keyframe selection: sharp, well-spread frames from videos, saved as photos.

Motion is measured by Dense Inverse Search optical flow (Kroeger et al. 2016).
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image

from ..geometry import Array, fit_within
from ..jobfolder.storage import digest
from ..progress import Meter
from ..protocol.errors import Refusal
from . import hdr
from .photos import MOST_PIXELS, in_threads
from .screening import sharpness

CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf"
LONGEST_MINUTES = 30
FRAMES_PER_SECOND = 4  # that are chosen
FEWEST_FRAMES = 60  # from all of a capture's videos together
MOST_FRAMES = 160  # likewise
FEWEST_FRAMES_PER_VIDEO = 20  # however short it is
CANDIDATES = 8  # frames that are scored for each that is chosen
SCORING_PIXELS = 480  # along the longer side
FLOW_PIXELS = 120  # along both sides
LEAST_MOTION = 0.004  # between chosen frames, as a share of the picture
UNSPECIFIED_MATRIX = 2  # matrix coefficients, as ITU-T H.273 numbers them
STANDARD_DEFINITION_LINES = 576


@dataclass(frozen=True)
class Video:
    name: str  # its path in the capture
    path: Path
    digest: str
    seconds: float


@contextmanager
def open_video(path: Path) -> Iterator[av.container.InputContainer]:
    """Playlists are not among the kinds, since they name other files."""
    with (
        path.open("rb") as source,
        av.open(source, "r", container_options={"format_whitelist": CONTAINERS}) as container,
    ):
        yield container


def inspect_video(name: str, path: Path) -> Video | str:
    """The video, or the reason to leave it out."""
    try:
        with open_video(path) as container:
            stream = container.streams.video[0]
            if stream.codec_context is None:
                return "there is no decoder for its kind of video"
            pixels = stream.codec_context.width * stream.codec_context.height
            if container.duration:
                seconds = container.duration / av.time_base
            else:  # a stream that was recorded live states no length
                ticks = sum(packet.duration or 0 for packet in container.demux(stream))
                seconds = float(ticks * (stream.time_base or 0))
    except (av.FFmpegError, IndexError, OSError):
        return "its file cannot be read as a video"
    if seconds > 60 * LONGEST_MINUTES:
        raise Refusal(f"{path} is over {LONGEST_MINUTES} minutes long. Trim it to the part that circles the prop.")
    if pixels > MOST_PIXELS:
        raise Refusal(f"{path} has frames of over {MOST_PIXELS // 10**6} megapixels. Shrink it.")
    return Video(name, path, digest(path), seconds)


def frame_budgets(videos: list[Video]) -> list[int]:
    """How many frames to take from each."""
    total = sum(video.seconds for video in videos) + 1e-9
    frames = np.clip(FRAMES_PER_SECOND * total, FEWEST_FRAMES, MOST_FRAMES)
    return [max(FEWEST_FRAMES_PER_VIDEO, round(frames * video.seconds / total)) for video in videos]


def decode_frames(video: Video, meter: Meter) -> Iterator[av.VideoFrame]:
    """A damaged stretch is skipped, and a video that is cut off gives the frames that it has."""
    with open_video(video.path) as container:
        stream = container.streams.video[0]
        start = (container.start_time or 0) / av.time_base
        stream.codec_context.thread_type = "AUTO"
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                continue
            for frame in frames:
                if isinstance(frame, av.VideoFrame):
                    meter.advance(((frame.time or 0) - start) / max(video.seconds, 1e-9))
                    yield frame


def score_frames(video: Video, count: int, meter: Meter) -> tuple[Array, Array, Array]:
    """Candidates' numbers, their sharpness, and how far the picture has moved by each."""
    optical_flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    scaler = av.video.reformatter.VideoReformatter()
    rows = []
    previous = None
    next_time = -np.inf
    for number, frame in enumerate(decode_frames(video, meter)):
        if frame.time is None or frame.time >= next_time:
            next_time = (frame.time or 0) + 0.9 * video.seconds / (CANDIDATES * count)
            size = fit_within((frame.width, frame.height), SCORING_PIXELS)
            grey = scaler.reformat(frame, *size, "gray", interpolation="AREA", threads=1).to_ndarray()
            small = cv2.resize(grey, (FLOW_PIXELS, FLOW_PIXELS), interpolation=cv2.INTER_AREA)
            flow = np.zeros((1, 2)) if previous is None else optical_flow.calc(previous, small, None)  # type: ignore[call-overload]
            motion = np.quantile(np.hypot(*flow.T), 0.9) / FLOW_PIXELS
            rows.append((number, sharpness(grey), motion))
            previous = small
    numbers, scores, motions = np.array(rows).reshape(-1, 3).T
    return numbers.astype(int), scores, motions.cumsum()


def choose_frames(numbers: Array, scores: Array, travel: Array, count: int) -> set[int]:
    """The sharpest of each equal interval of motion, so that a pause gives one frame and a hurry gives many."""
    if not len(numbers):
        return set()
    interval_length = max(1.0001 * travel[-1] / count, LEAST_MOTION)
    intervals, fractions = np.divmod(travel / interval_length, 1)
    centrality = 1 - (fractions - 0.5) ** 2
    order = np.lexsort((-scores * centrality, intervals))
    best_of_each = np.unique(intervals[order], return_index=True)[1]
    return set(numbers[order[best_of_each]].tolist())


def as_displayed(levels: Array, frame: av.VideoFrame) -> Array:
    """By the display matrix, which can mirror as well as turn. `frame.rotation` takes a mirror for half a turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return levels
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5]
    if abs(b) > abs(a):
        levels = levels.swapaxes(0, 1)
        across, down = c, b
    else:
        across, down = a, d
    if down < 0:
        levels = levels[::-1]
    if across < 0:
        levels = levels[:, ::-1]
    return levels


def frame_to_image(frame: av.VideoFrame, pixel_aspect: float) -> Image.Image:
    """Upright, in sRGB, with square pixels. A video that names no colour matrix is taken as players take it."""
    high_definition = min(frame.width, frame.height) > STANDARD_DEFINITION_LINES
    assume_bt709 = frame.colorspace == UNSPECIFIED_MATRIX and high_definition
    is_hdr = frame.color_trc in (hdr.PQ, hdr.HLG)
    flags = av.video.reformatter.Interpolation
    levels = frame.to_ndarray(
        width=round(frame.width * pixel_aspect),
        format="rgb48le" if is_hdr else "rgb24",
        src_colorspace="ITU709" if assume_bt709 else None,
        interpolation=flags.BICUBIC | flags.ACCURATE_RND | flags.FULL_CHR_H_INT,
    )
    if is_hdr:
        levels = hdr.tone_map(levels, frame.color_trc, frame.color_primaries)
    return Image.fromarray(as_displayed(levels, frame))


def save_frames(video: Video, count: int, folder: Path, meter: Meter) -> None:
    try:
        numbers, scores, travel = score_frames(video, count, meter.part(0, 0.55, "choosing frames"))
        chosen = choose_frames(numbers, scores, travel, count)
        with open_video(video.path) as container:
            pixel_aspect = float(container.streams.video[0].sample_aspect_ratio or 1)

        def save(numbered: tuple[int, av.VideoFrame]) -> None:
            number, frame = numbered
            name = f"{video.path.stem}_{number:06}.jpg"
            frame_to_image(frame, pixel_aspect).save(folder / name, quality=96, subsampling=0)

        frames = enumerate(decode_frames(video, meter.part(0.55, 1, "saving frames")))
        keyframes = ((number, frame) for number, frame in frames if number in chosen)
        list(in_threads(save, keyframes, most=4))
    except av.FFmpegError as error:
        raise Refusal(f"{video.path} cannot be read ({error.strerror}). Copy it again, or remove it.") from error
