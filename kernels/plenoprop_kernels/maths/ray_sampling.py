"""Training rays: drawn afresh from the 8-bit photos at each step, and accounted for afterwards."""

from ..tables import HALF, ONE, TILE, UNKNOWN_ALPHA, ZERO, Array, Camera, Index, Ray, RaySampler, Real, Views, f32, u32
from .contraction import ENDLESS
from .lens import aim, read, unpack, write
from .primitives import add

ERROR_MEMORY = f32(0.85)
CLIPPED = f32(0.98)


def scramble(value: Index) -> Index:
    """The PCG hash."""
    state = u32(u32(value) * u32(747796405) + u32(2891336453))
    word = u32(u32((state >> u32((state >> u32(28)) + u32(4))) ^ state) * u32(277803737))
    return u32((word >> u32(22)) ^ word)


def fraction(bits: Index) -> Real:
    return f32(u32(bits & u32(0xFFFF))) * f32(1 / 0x10000)


def draw_ray(
    r: Index, count: Index, anchored: Index, patch: Index, seed: Index, views: Views, sampler: RaySampler, rays: Array
) -> None:
    """The first `anchored` rays go through known points. The rest take a ticket from each of equal shares.

    `patch` rays in a row share a ticket, and so much of the memory that they read.
    """
    bits, ray, tile = scramble(scramble(seed) + u32(r)), rays[r], -1
    more = scramble(bits)
    if r < anchored:
        sparse_depth = sampler.sparse_depths[u32(bits % u32(sampler.sparse_depths.shape[0]))]
        photo, u, v = u32(sparse_depth[0]), sparse_depth[1], sparse_depth[2]
        ray[Ray.SPARSE_DEPTH] = sparse_depth[3]
    else:
        inverse_cdf = u32(sampler.inverse_cdf.shape[0])
        first = r - (r - anchored) % patch
        luck = fraction(scramble(scramble(seed) + u32(first)))
        share = (f32(first - anchored) + luck * f32(patch)) / f32(count - anchored)
        tile = sampler.inverse_cdf[min(u32(share * f32(inverse_cdf)), u32(inverse_cdf - u32(1)))]
        photo, left, top = u32(sampler.tiles[tile, 0]), f32(sampler.tiles[tile, 1]), f32(sampler.tiles[tile, 2])
        across = min(f32(TILE), views.cameras[photo, Camera.WIDTH] - left)
        down = min(f32(TILE), views.cameras[photo, Camera.HEIGHT] - top)
        u, v = left + f32(u32(across * fraction(more))) + HALF, top + f32(u32(down * fraction(more >> u32(16)))) + HALF
        ray[Ray.SPARSE_DEPTH] = ZERO
    camera = views.cameras[photo]
    aim(camera, u, v, ray)
    red, green, blue, alpha = unpack(views.pixels[views.starts[photo] + int(v) * int(camera[Camera.WIDTH]) + int(u)])
    if abs(alpha * f32(255) - f32(UNKNOWN_ALPHA)) < HALF:
        ray[Ray.NEAR], alpha = ENDLESS, ZERO  # it meets nothing, which is then what it wants
    # A random backdrop keeps fog out of empty space: no colour of fog can match it.
    back_red, back_green, back_blue, _ = unpack(scramble(more))
    if sampler.backdrop[0] >= ZERO and alpha > ZERO:  # the prop's outline is already blended with this colour
        back_red, back_green, back_blue = read(sampler.backdrop, 0)
    ray[Ray.MASK_TRANSMITTANCE] = clear = ONE - alpha
    write(ray, Ray.BACKDROP, (back_red, back_green, back_blue))
    wanted = (red * alpha + back_red * clear, green * alpha + back_green * clear, blue * alpha + back_blue * clear)
    write(ray, Ray.TARGET, wanted)
    write(ray, Ray.GAIN, read(sampler.gains[photo], 0))
    ray[Ray.JITTER], ray[Ray.PHASE] = fraction(bits >> u32(16)), fraction(scramble(more + u32(1)))
    sampler.sources[r, 0], sampler.sources[r, 1] = photo, tile


def tally_ray(r: Index, sampler: RaySampler, rays: Array) -> None:
    """Record a traced ray's error for its tile, and its brightness for its photo's exposure."""
    ray, photo, tile, error = rays[r], sampler.sources[r, 0], sampler.sources[r, 1], ZERO
    for channel in range(3):
        wanted, colour = ray[Ray.TARGET + channel], ray[Ray.COLOUR + channel]
        error += abs(colour - wanted)
        if ray[Ray.TRANSMITTANCE] < f32(0.05) and wanted < CLIPPED:
            add(sampler.brightness, photo, channel, wanted)
            add(sampler.brightness, photo, channel + 3, colour)
    if tile >= 0:
        sampler.error_map[tile] = ERROR_MEMORY * sampler.error_map[tile] + (ONE - ERROR_MEMORY) * error
