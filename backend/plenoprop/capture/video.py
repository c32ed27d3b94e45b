"""Sharp, well-spread frames from videos, saved as photos."""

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
FRAMES_PER_SECOND, FEWEST_FRAMES, MOST_FRAMES = 4, 60, 160  # chosen, from all of a capture's videos together
LEAST_SHARE = 20  # frames from each video, however short
CANDIDATES = 8  # frames that are scored for each that is chosen
SCORING_PIXELS, FLOW_PIXELS = 480, 120
LEAST_MOTION = 0.004  # between chosen frames, as a share of the picture


@dataclass(frozen=True)
class Video:
    name: str  # its path in the capture
    path: Path
    digest: str
    seconds: float


@contextmanager
def opened(path: Path) -> Iterator[av.container.InputContainer]:
    """Playlists are not among the kinds, since they name other files."""
    with (
        path.open("rb") as source,
        av.open(source, "r", container_options={"format_whitelist": CONTAINERS}) as container,
    ):
        yield container


def inspect_video(name: str, path: Path) -> Video | str:
    """The video, or the reason to leave it out."""
    try:
        with opened(path) as container:
            stream = container.streams.video[0]
            if stream.codec_context is None:
                return "there is no decoder for its kind of video"
            pixels = stream.codec_context.width * stream.codec_context.height
            if container.duration:
                seconds = container.duration / av.time_base
            else:  # a stream that was recorded live states no length
                seconds = float(
                    sum(packet.duration or 0 for packet in container.demux(stream)) * (stream.time_base or 0)
                )
    except (av.FFmpegError, IndexError, OSError):
        return "its file cannot be read as a video"
    if seconds > 60 * LONGEST_MINUTES:
        raise Refusal(f"{path} is over {LONGEST_MINUTES} minutes long. Trim it to the part that circles the prop.")
    if pixels > MOST_PIXELS:
        raise Refusal(f"{path} has frames of over {MOST_PIXELS // 10**6} megapixels. Shrink it.")
    return Video(name, path, digest(path), seconds)


def share_out(videos: list[Video]) -> list[int]:
    """How many frames to take from each."""
    total = sum(video.seconds for video in videos) + 1e-9
    frames = np.clip(FRAMES_PER_SECOND * total, FEWEST_FRAMES, MOST_FRAMES)
    return [max(LEAST_SHARE, round(frames * video.seconds / total)) for video in videos]


def decoded(video: Video, meter: Meter) -> Iterator[av.VideoFrame]:
    """A damaged stretch is skipped, and a video that is cut off gives the frames that it has."""
    with opened(video.path) as container:
        stream, start = container.streams.video[0], (container.start_time or 0) / av.time_base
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
    flow, scaler = (
        cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST),
        av.video.reformatter.VideoReformatter(),
    )
    rows, last, due = [], None, -np.inf
    for number, frame in enumerate(decoded(video, meter)):
        if frame.time is None or frame.time >= due:
            due = (frame.time or 0) + 0.9 * video.seconds / (CANDIDATES * count)
            size = fit_within((frame.width, frame.height), SCORING_PIXELS)
            grey = scaler.reformat(frame, *size, "gray", interpolation="AREA", threads=1).to_ndarray()
            small = cv2.resize(grey, (FLOW_PIXELS, FLOW_PIXELS), interpolation=cv2.INTER_AREA)
            shifts = np.zeros((1, 2)) if last is None else flow.calc(last, small, None)  # type: ignore[call-overload]
            rows.append((number, sharpness(grey), np.quantile(np.hypot(*shifts.T), 0.9) / FLOW_PIXELS))
            last = small
    numbers, scores, steps = np.array(rows).reshape(-1, 3).T
    return numbers.astype(int), scores, steps.cumsum()


def choose_frames(numbers: Array, scores: Array, travel: Array, count: int) -> set[int]:
    """The sharpest of each equal stretch of motion, so that a pause gives one frame and a hurry gives many."""
    if not len(numbers):
        return set()
    stretch, place = np.divmod(travel / max(1.0001 * travel[-1] / count, LEAST_MOTION), 1)
    order = np.lexsort((-scores * (1 - (place - 0.5) ** 2), stretch))
    return set(numbers[order[np.unique(stretch[order], return_index=True)[1]]].tolist())


def as_displayed(levels: Array, frame: av.VideoFrame) -> Array:
    """By the display matrix, which can mirror as well as turn. `frame.rotation` takes a mirror for half a turn."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return levels
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5]
    levels, across, down = (levels.swapaxes(0, 1), c, b) if abs(b) > abs(a) else (levels, a, d)
    return levels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


def upright(frame: av.VideoFrame, pixel_aspect: float) -> Image.Image:
    """In sRGB, with square pixels. A video that names no matrix is taken as players take it."""
    unnamed = frame.colorspace == 2 and min(frame.width, frame.height) > 576
    high, flags = frame.color_trc in (hdr.PQ, hdr.HLG), av.video.reformatter.Interpolation
    levels = frame.to_ndarray(
        width=round(frame.width * pixel_aspect),
        format="rgb48le" if high else "rgb24",
        src_colorspace="ITU709" if unnamed else None,
        interpolation=flags.BICUBIC | flags.ACCURATE_RND | flags.FULL_CHR_H_INT,
    )
    levels = hdr.mapped_down(levels, frame.color_trc, frame.color_primaries) if high else levels
    return Image.fromarray(as_displayed(levels, frame))


def save_frames(video: Video, count: int, folder: Path, meter: Meter) -> None:
    try:
        chosen = choose_frames(*score_frames(video, count, meter.part(0, 0.55, "choosing frames")), count)
        with opened(video.path) as container:
            pixel_aspect = float(container.streams.video[0].sample_aspect_ratio or 1)

        def save(numbered: tuple[int, av.VideoFrame]) -> None:
            name = f"{video.path.stem}_{numbered[0]:06}.jpg"
            upright(numbered[1], pixel_aspect).save(folder / name, quality=96, subsampling=0)

        frames = enumerate(decoded(video, meter.part(0.55, 1, "saving frames")))
        list(in_threads(save, (numbered for numbered in frames if numbered[0] in chosen), 4))
    except av.FFmpegError as error:
        raise Refusal(f"{video.path} cannot be read ({error.strerror}). Copy it again, or remove it.") from error
