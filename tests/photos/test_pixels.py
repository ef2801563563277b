import cv2
import numpy as np
import pytest

from gap_edge.errors import InputError, PhotoError
from gap_edge.photos import expand
from tests.photos.samples import noise


@pytest.mark.parametrize("name", ["nv12", "nv21", "i420"])
@pytest.mark.parametrize(("height", "width"), [(8, 12), (6, 10)])
def test_yuv_agrees_with_opencv(name, height, width):
    # A view with padded rows, as drivers hand them out.
    frames = np.random.default_rng(0).integers(16, 236, (2, height * 3 // 2, 16), np.uint8)
    frames = frames[..., :width]
    code = getattr(cv2, f"COLOR_YUV2RGB_{name.upper()}")
    expected = [cv2.cvtColor(frame.copy(), code) for frame in frames]
    for given in (frames, frames[..., None], list(frames), [f[..., None] for f in frames]):
        results = np.array(list(expand(given, pixel_format=name)), int)
        np.testing.assert_allclose(results, expected, atol=1)


@pytest.mark.parametrize(
    ("mode", "code"), [("RGB", cv2.COLOR_RGB2BGR), ("RGBA", cv2.COLOR_RGBA2BGRA)]
)
def test_bgr_keeps_alpha_last(mode, code):
    rgb = np.asarray(noise().convert(mode))
    [result] = expand(cv2.cvtColor(rgb, code), pixel_format="bgr")
    np.testing.assert_array_equal(result, rgb)


@pytest.mark.parametrize("shape", [(8, 8), (9, 7), (9, 8, 3), (72,), (0, 8)])
def test_a_buffer_of_another_shape_says_which_is_right(shape):
    with pytest.raises(PhotoError, match=r"\(height \* 3 // 2, width\)"):
        list(expand(np.zeros(shape, np.uint8), pixel_format="nv12"))


def test_an_unknown_format_lists_the_known_ones():
    with pytest.raises(InputError, match="rgb, bgr, nv12, nv21, i420"):
        list(expand(np.zeros((6, 4), np.uint8), pixel_format="yuyv"))
