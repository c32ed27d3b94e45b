"""How close renderings are to photos: PSNR, and SSIM (Wang et al., 2004)."""

import skimage  # it loads its parts when they are used

from ..capture.photos import Photo, decode
from ..field.model import Field
from ..geometry import Array, Camera
from ..pictures import on_white, psnr


def field_psnr(field: Field, photo: Photo, camera: Camera, longest_side: int) -> float:
    target = on_white(decode(photo, longest_side))
    height, width = target.shape[:2]
    return psnr(field.layers(camera.resized(width, height)).colour, target)


def score_view(rendered: Array, target: Array) -> dict[str, float]:
    """SSIM has the paper's Gaussian window."""
    ssim = skimage.metrics.structural_similarity(
        rendered, target, data_range=1, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    )
    return {
        "psnr": psnr(rendered, target),
        "mse": float(skimage.metrics.mean_squared_error(rendered, target)),
        "ssim": float(ssim),
    }
