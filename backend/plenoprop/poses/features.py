"""SIFT features, by OpenCV, on the pixels that every other stage sees."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import psutil

from ..capture.photos import Photo, decode, in_threads
from ..geometry import Array, fit_within

SOLVE_PIXELS = 1024  # positions are given in a photo of this size, at most, whatever size they were found at
BYTES_PER_PIXEL = 300  # of one thread's scale space
EDGE_RATIO = 16
MASK_MARGIN = 2  # pixels: a feature on the outline is half background


@dataclass(frozen=True)
class Recipe:
    pixels: int  # searched in each photo, or in the box of its mask. SIFT doubles both sides
    features: int
    contrast: float
    partners: int


@dataclass
class Features:
    size: tuple[int, int]
    pixels: Array
    descriptors: Array  # RootSIFT, as bytes; largest feature first
    colours: Array


def searched_part(photo: Photo, pixels: int) -> tuple[Array, Array, Array]:
    """The part of a photo that is searched, with its corner and its size as shares of the whole."""
    corner, extent = np.zeros(2), np.ones(2)
    if photo.masked:
        alpha = decode(photo, 128)[..., 3]
        left, top, width, height = cv2.boundingRect(cv2.dilate(alpha, np.ones((7, 7))))
        if width:
            corner, extent = np.divide([left, top], alpha.shape[::-1]), np.divide([width, height], alpha.shape[::-1])
    picture = decode(photo, math.ceil(max(photo.size) * math.sqrt(pixels / np.prod(extent * photo.size))))
    size = np.array(picture.shape[1::-1])
    (left, top), (right, bottom) = first, last = (np.array([corner, corner + extent]) * size).round().astype(int)
    return picture[top:bottom, left:right], first / size, (last - first) / size


def features_of(photo: Photo, recipe: Recipe) -> Features:
    picture, corner, extent = searched_part(photo, recipe.pixels)
    grey, inside = cv2.cvtColor(picture, cv2.COLOR_RGBA2GRAY), None
    if photo.masked:
        inside = cv2.erode((picture[..., 3] > 127).view(np.uint8), np.ones((2 * MASK_MARGIN + 1,) * 2))
        plain = np.full_like(grey, round(cv2.mean(grey, inside)[0]))
        weight = picture[..., 3] / np.float32(255)
        grey = cv2.blendLinear(grey, plain, weight, 1 - weight)
    # Detectors keep their strongest before they apply the mask, so the background has to be blank too.
    sift = cv2.SIFT.create(recipe.features, 3, recipe.contrast, EDGE_RATIO, enable_precise_upscale=True)
    keypoints, descriptors = sift.detectAndCompute(grey, inside)
    order = np.argsort([-mark.size for mark in keypoints], kind="stable").astype(int)
    found = np.array([mark.pt for mark in keypoints]).reshape(-1, 2)[order] + 0.5
    roots = np.asarray(descriptors if keypoints else np.zeros((0, 128)))[order]
    roots = (512 * np.sqrt(roots / roots.sum(1, keepdims=True).clip(1))).clip(max=255).round().astype(np.uint8)
    size, colours = fit_within(photo.size, SOLVE_PIXELS), picture[found[:, 1].astype(int), found[:, 0].astype(int), :3]
    return Features(size, (corner + extent * found / picture.shape[1::-1]) * size, roots, colours)


def find_features(photos: list[Photo], recipe: Recipe) -> Iterator[Features]:
    threads = max(1, psutil.virtual_memory().available // 2 // (BYTES_PER_PIXEL * recipe.pixels))
    return in_threads(lambda photo: features_of(photo, recipe), photos, min(threads, 16))
