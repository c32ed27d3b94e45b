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
MASK_MARGIN = 2  # pixels: a feature on the silhouette is half background


@dataclass(frozen=True)
class FeatureOptions:
    pixels: int  # searched in each photo, or in the box of its mask. SIFT doubles both sides
    most_features: int
    contrast_threshold: float
    partners: int  # the photos that each is matched with


@dataclass
class Features:
    size: tuple[int, int]  # of the picture that the keypoints are given in
    keypoints: Array
    descriptors: Array  # RootSIFT, as bytes; largest feature first
    colours: Array


def search_region(photo: Photo, pixels: int) -> tuple[Array, Array, Array]:
    """The crop of a photo that is searched, with its corner and its size as shares of the whole."""
    corner = np.zeros(2)
    extent = np.ones(2)
    if photo.has_mask:
        alpha = decode(photo, 128)[..., 3]
        left, top, width, height = cv2.boundingRect(cv2.dilate(alpha, np.ones((7, 7))))
        if width:
            corner = np.divide([left, top], alpha.shape[::-1])
            extent = np.divide([width, height], alpha.shape[::-1])
    scale = math.sqrt(pixels / np.prod(extent * photo.size))
    picture = decode(photo, math.ceil(max(photo.size) * scale))
    size = np.array(picture.shape[1::-1])
    low, high = (np.array([corner, corner + extent]) * size).round().astype(int)
    return picture[low[1] : high[1], low[0] : high[0]], low / size, (high - low) / size


def root_sift(descriptors: Array) -> Array:
    """As bytes, scaled by 512 as COLMAP stores them."""
    roots = np.sqrt(descriptors / descriptors.sum(1, keepdims=True).clip(1))
    return (512 * roots).clip(max=255).round().astype(np.uint8)


def features_of(photo: Photo, options: FeatureOptions) -> Features:
    picture, corner, extent = search_region(photo, options.pixels)
    grey = cv2.cvtColor(picture, cv2.COLOR_RGBA2GRAY)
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

    largest_first = np.argsort([-keypoint.size for keypoint in detected], kind="stable").astype(int)
    in_crop = np.array([keypoint.pt for keypoint in detected]).reshape(-1, 2)[largest_first] + 0.5
    descriptors = np.asarray(descriptors if detected else np.zeros((0, 128)))[largest_first]
    colours = picture[in_crop[:, 1].astype(int), in_crop[:, 0].astype(int), :3]
    size = fit_within(photo.size, SOLVE_PIXELS)
    keypoints = (corner + extent * in_crop / picture.shape[1::-1]) * size
    return Features(size, keypoints, root_sift(descriptors), colours)


def find_features(photos: list[Photo], options: FeatureOptions) -> Iterator[Features]:
    """On as many threads as fit in half of the free memory."""
    threads = max(1, psutil.virtual_memory().available // 2 // (BYTES_PER_PIXEL * options.pixels))
    return in_threads(lambda photo: features_of(photo, options), photos, min(threads, 16))
