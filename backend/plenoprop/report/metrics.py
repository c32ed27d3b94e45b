"""How close renderings are to photos."""

from skimage.metrics import mean_squared_error, structural_similarity

from ..capture.photos import Photo, decode
from ..field.model import Field
from ..geometry import Array, Camera
from ..pictures import on_white, psnr


def field_psnr(field: Field, photo: Photo, camera: Camera, longest: int) -> float:
    wanted = on_white(decode(photo, longest))
    return psnr(field.layers(camera.resized(wanted.shape[1], wanted.shape[0])).colour, wanted)


def score_view(rendered: Array, wanted: Array) -> dict[str, float]:
    """SSIM is Wang's, with its Gaussian window."""
    ssim = structural_similarity(
        rendered, wanted, data_range=1, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    )
    return {"psnr": psnr(rendered, wanted), "mse": float(mean_squared_error(rendered, wanted)), "ssim": float(ssim)}
