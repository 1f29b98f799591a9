"""The working scale of `ncm`."""

import numpy as np
import pytest
from conftest import SHARED, dice, needs_shared
from PIL import Image

from octfluid import segment
from octfluid.phantom import make_phantom
from octfluid.retina.scale import find_zoom


def resized(image, rows, columns):
    return np.asarray(Image.fromarray(image).resize((columns, rows), Image.Resampling.BICUBIC))


def fluid_share(image, rows, columns):
    return segment(resized(image, rows, columns), "ncm").fluid.mean()


@pytest.mark.parametrize("size", [(690, 512), (720, 512), (496, 890), (496, 910), (1410, 1456)])
def test_resizing_a_picture_keeps_its_fluid(wet, size):
    picture = wet.scan.pixels[0]
    assert fluid_share(picture, *size) == pytest.approx(fluid_share(picture, 496, 512), rel=0.12)


def test_the_zoom_has_no_jumps(wet):
    sizes = np.geomspace(300, 1500, 24).round().astype(int)  # steps of 7%
    zooms = np.array([find_zoom(resized(wet.scan.pixels[0], n, n)[None]) for n in sizes])
    assert np.abs(np.diff(np.log(zooms), axis=0)).max() < 0.12


def test_the_zoom_follows_the_retina_and_not_the_frame(wet):
    picture = wet.scan.pixels[0]
    tall = np.vstack([np.tile(picture[:100], (4, 1)), picture])
    assert find_zoom(tall[None]) == pytest.approx(find_zoom(picture[None]), rel=0.03)
    assert dice(segment(picture, "ncm").fluid[0], segment(tall, "ncm").fluid[0, 400:]) > 0.85
    crop = picture[100:340]
    enlarged = segment(crop.repeat(2, 0).repeat(2, 1), "ncm").fluid[0, ::2, ::2]
    assert dice(segment(crop, "ncm").fluid[0], enlarged) > 0.85


def test_an_oedema_from_end_to_end_does_not_shrink_the_picture(dry):
    picture, ilm = dry.scan.pixels[0], dry.ilm[0].astype(int)
    # 50 rows as dark as the vitreous, put in under the inner retina of every A-scan.
    ascans = [
        np.insert(ascan, top + 20, ascan[:50])[50:]
        for ascan, top in zip(picture.T, ilm, strict=True)
    ]
    swollen = np.transpose(ascans)
    assert find_zoom(swollen[None]) == pytest.approx(find_zoom(picture[None]), rel=0.03)


def test_a_volume_takes_its_zoom_from_its_readable_bscans():
    pixels = make_phantom((6, 900, 512)).scan.pixels.copy()
    whole = find_zoom(pixels)
    pixels[[0, 3]] = 0
    assert whole.depth < 0.8
    assert find_zoom(pixels) == pytest.approx(whole, rel=0.03)
    assert find_zoom(pixels[:1]) is None


@needs_shared
def test_a_real_picture_at_690_and_720_rows():
    picture = np.asarray(Image.open(SHARED / "data/duke/volumes/S01/31.png"))
    assert fluid_share(picture, 690, 768) == pytest.approx(fluid_share(picture, 720, 768), rel=0.05)
