"""Training rays: drawn afresh from the 8-bit photos at each step, by stratified importance sampling of an error map."""

from ..tables import HALF, ONE, TILE, UNKNOWN_ALPHA, ZERO, Array, Camera, Index, Ray, RaySampler, Real, Views, f32, u32
from .contraction import UNBOUNDED
from .lens import unproject
from .primitives import add
from .vectors import read, unpack_rgba, write

ERROR_DECAY = f32(0.85)  # of the error map's moving average, for each ray
# A channel of a ray counts towards its photo's exposure only under both of these.
OPAQUE_TRANSMITTANCE = f32(0.05)
CLIPPED_LEVEL = f32(0.98)


def pcg_hash(value: Index) -> Index:
    """As given by Jarzynski and Olano (2020)."""
    state = u32(u32(value) * u32(747796405) + u32(2891336453))
    word = u32(u32((state >> u32((state >> u32(28)) + u32(4))) ^ state) * u32(277803737))
    return u32((word >> u32(22)) ^ word)


def uniform(bits: Index) -> Real:
    """The lowest 16 bits, as a number in [0, 1)."""
    return f32(u32(bits & u32(0xFFFF))) * f32(1 / 0x10000)


def draw_ray(
    r: Index,
    count: Index,
    sparse_count: Index,
    patch: Index,
    seed: Index,
    views: Views,
    sampler: RaySampler,
    rays: Array,
) -> None:
    """The first `sparse_count` rays go through known points. The rest draw tiles from equal strata of the inverse CDF.

    `patch` rays in a row share a tile, and so much of the memory that they read.
    """
    ray_bits = pcg_hash(pcg_hash(seed) + u32(r))
    ray = rays[r]
    tile = -1
    pixel_bits = pcg_hash(ray_bits)
    if r < sparse_count:
        sparse_depth = sampler.sparse_depths[u32(ray_bits % u32(sampler.sparse_depths.shape[0]))]
        photo = u32(sparse_depth[0])
        u, v = sparse_depth[1], sparse_depth[2]
        ray[Ray.SPARSE_DEPTH] = sparse_depth[3]
    else:
        entries = u32(sampler.inverse_cdf.shape[0])
        patch_start = r - (r - sparse_count) % patch
        within_stratum = uniform(pcg_hash(pcg_hash(seed) + u32(patch_start)))
        quantile = (f32(patch_start - sparse_count) + within_stratum * f32(patch)) / f32(count - sparse_count)
        tile = sampler.inverse_cdf[min(u32(quantile * f32(entries)), u32(entries - u32(1)))]
        photo = u32(sampler.tiles[tile, 0])
        left, top = f32(sampler.tiles[tile, 1]), f32(sampler.tiles[tile, 2])
        tile_width = min(f32(TILE), views.cameras[photo, Camera.WIDTH] - left)
        tile_height = min(f32(TILE), views.cameras[photo, Camera.HEIGHT] - top)
        u = left + f32(u32(tile_width * uniform(pixel_bits))) + HALF
        v = top + f32(u32(tile_height * uniform(pixel_bits >> u32(16)))) + HALF
        ray[Ray.SPARSE_DEPTH] = ZERO
    camera = views.cameras[photo]
    unproject(camera, u, v, ray)

    pixel = views.pixels[views.starts[photo] + int(v) * int(camera[Camera.WIDTH]) + int(u)]
    red, green, blue, alpha = unpack_rgba(pixel)
    if abs(alpha * f32(255) - f32(UNKNOWN_ALPHA)) < HALF:  # the ray meets nothing, which is then its target
        ray[Ray.NEAR] = UNBOUNDED
        alpha = ZERO
    # A random backdrop keeps fog out of empty space: no colour of fog can match it.
    back_red, back_green, back_blue, _ = unpack_rgba(pcg_hash(pixel_bits))
    if sampler.backdrop[0] >= ZERO and alpha > ZERO:  # the prop's silhouette is already blended with this colour
        back_red, back_green, back_blue = read(sampler.backdrop, 0)
    transmittance = ONE - alpha
    ray[Ray.MASK_TRANSMITTANCE] = transmittance
    write(ray, Ray.BACKDROP, (back_red, back_green, back_blue))
    target = (
        red * alpha + back_red * transmittance,
        green * alpha + back_green * transmittance,
        blue * alpha + back_blue * transmittance,
    )
    write(ray, Ray.TARGET, target)
    write(ray, Ray.GAIN, read(sampler.gains[photo], 0))
    ray[Ray.JITTER] = uniform(ray_bits >> u32(16))
    ray[Ray.PHASE] = uniform(pcg_hash(pixel_bits + u32(1)))
    sampler.sources[r, 0] = photo
    sampler.sources[r, 1] = tile


def tally_ray(r: Index, sampler: RaySampler, rays: Array) -> None:
    """Record a traced ray's error for its tile, and its brightness for its photo's exposure."""
    ray = rays[r]
    photo = sampler.sources[r, 0]
    tile = sampler.sources[r, 1]
    error = ZERO
    for channel in range(3):
        target = ray[Ray.TARGET + channel]
        colour = ray[Ray.COLOUR + channel]
        error += abs(colour - target)
        if ray[Ray.TRANSMITTANCE] < OPAQUE_TRANSMITTANCE and target < CLIPPED_LEVEL:
            add(sampler.brightness, photo, channel, target)
            add(sampler.brightness, photo, channel + 3, colour)
    if tile >= 0:
        sampler.error_map[tile] = ERROR_DECAY * sampler.error_map[tile] + (ONE - ERROR_DECAY) * error
