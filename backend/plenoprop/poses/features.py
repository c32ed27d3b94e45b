"""SIFT features (Lowe 2004), by OpenCV, on the pixels that every other stage sees.

The descriptors are RootSIFT (Arandjelović and Zisserman 2012).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import psutil

from ..capture.photos import Photo, decode, in_threads
from ..geometry import Array, fit_within

SOLVE_PIXELS = 1024  # keypoints are given in a photo of this size, at most, whatever size they were found at
BYTES_PER_PIXEL = 300  # of one thread's scale space
OCTAVE_LAYERS = 3
EDGE_THRESHOLD = 16  # the ratio of principal curvatures
PREVIEW_SCALE = 3  # of the picture that a mask's box is found in, against what is searched: large enough to crop
CLAHE_LIMIT = 3.0
CLAHE_TILES = 8, 8
MASK_MARGIN = 2  # pixels: a feature on the silhouette is half background


@dataclass(frozen=True)
class FeatureOptions:
    pixels: int  # searched in each photo, or in the box of its mask. SIFT doubles both sides
    most_features: int
    contrast_threshold: float
    share: float = 1.0  # of the longer side: the most that is searched of a photo with no mask, round the prop
    equalised: bool = False  # whether dark and dull parts are given the contrast of the rest


@dataclass
class Features:
    size: tuple[int, int]  # of the picture that the keypoints are given in
    keypoints: Array
    frames: Array  # each one's size and orientation, as a complex number
    descriptors: Array  # RootSIFT, as bytes; the most salient feature first
    colours: Array


def search_region(photo: Photo, options: FeatureOptions, aim: Array | None = None) -> tuple[Array, Array, Array]:
    """The crop of a photo that is searched, with its corner and its size as shares of the whole. `aim` is one too."""
    extent = np.minimum(options.share * max(photo.size) / np.array(photo.size), 1)
    corner = ((0.5 if aim is None else aim) - extent / 2).clip(0, 1 - extent)
    preview = None
    if photo.has_mask:
        preview = decode(photo, math.ceil(PREVIEW_SCALE * math.sqrt(options.pixels)))
        alpha = cv2.resize(preview[..., 3], fit_within(photo.size, 128), interpolation=cv2.INTER_AREA)
        left, top, width, height = cv2.boundingRect(cv2.dilate(alpha, np.ones((7, 7))))
        if width:
            corner = np.divide([left, top], alpha.shape[::-1])
            extent = np.divide([width, height], alpha.shape[::-1])
    scale = math.sqrt(options.pixels / np.prod(extent * photo.size))
    wanted = fit_within(photo.size, math.ceil(max(photo.size) * scale))
    if preview is not None and max(wanted) <= max(preview.shape):
        picture = cv2.resize(preview, wanted, interpolation=cv2.INTER_AREA)
    else:
        picture = decode(photo, max(wanted))
    size = np.array(picture.shape[1::-1])
    low, high = (np.array([corner, corner + extent]) * size).round().astype(int)
    return picture[low[1] : high[1], low[0] : high[0]], low / size, (high - low) / size


def root_sift(descriptors: Array) -> Array:
    """As bytes, scaled by 512 as COLMAP stores them."""
    roots = np.sqrt(descriptors / descriptors.sum(1, keepdims=True).clip(1))
    return (512 * roots).clip(max=255).round().astype(np.uint8)


def features_of(photo: Photo, options: FeatureOptions, aim: Array | None = None) -> Features:
    picture, corner, extent = search_region(photo, options, aim)
    grey = cv2.cvtColor(picture, cv2.COLOR_RGBA2GRAY)
    if options.equalised:
        grey = cv2.createCLAHE(CLAHE_LIMIT, CLAHE_TILES).apply(grey)
    mask = None
    if photo.has_mask:
        # Detectors keep their strongest before they apply the mask, so the background has to be blank too.
        mask = cv2.erode((picture[..., 3] > 127).view(np.uint8), np.ones((2 * MASK_MARGIN + 1,) * 2))
        blank = np.full_like(grey, round(cv2.mean(grey, mask)[0]))
        alpha = picture[..., 3] / np.float32(255)
        grey = cv2.blendLinear(grey, blank, alpha, 1 - alpha)
    sift = cv2.SIFT.create(
        options.most_features, OCTAVE_LAYERS, options.contrast_threshold, EDGE_THRESHOLD, enable_precise_upscale=True
    )
    detected, descriptors = sift.detectAndCompute(grey, mask)

    attributes = np.reshape([(*point.pt, point.size, point.angle, point.response) for point in detected], (-1, 5))
    in_crop = attributes[:, :2] + 0.5
    sizes, angles, responses = attributes[:, 2:].T
    off_centre = np.linalg.norm(in_crop - np.divide(grey.shape[::-1], 2), axis=1) / min(grey.shape)
    order = np.argsort(-responses * np.sqrt(sizes) / (1 + off_centre), kind="stable")  # the prop is in the middle
    in_crop = in_crop[order]
    frames = (sizes * np.exp(1j * np.radians(angles)))[order]
    descriptors = np.asarray(descriptors if detected else np.zeros((0, 128)))[order]
    colours = picture[in_crop[:, 1].astype(int), in_crop[:, 0].astype(int), :3]
    size = fit_within(photo.size, SOLVE_PIXELS)
    keypoints = (corner + extent * in_crop / picture.shape[1::-1]) * size
    frames *= extent[0] * size[0] / picture.shape[1]
    return Features(size, keypoints, frames, root_sift(descriptors), colours)


def find_features(photos: list[Photo], options: FeatureOptions, aims: list[Array | None]) -> Iterator[Features]:
    """On as many threads as fit in half of the free memory."""
    threads = max(1, psutil.virtual_memory().available // 2 // (BYTES_PER_PIXEL * options.pixels))
    return in_threads(lambda n: features_of(photos[n], options, aims[n]), range(len(photos)), min(threads, 16))
