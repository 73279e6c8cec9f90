"""A real pair gives the same map in the file layout of every provider, without options."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.warp import Resampling, calculate_default_transform, reproject

import floodcore
from floodcore.sar.units import to_db, to_power
from tests.support.scenes import (
    compute_mask_iou,
    read_flood_classes,
    translate_georeference,
    write_image,
    zip_directory,
)


def write_earth_engine(directory, backscatter_db, georeference, day):
    angle = np.broadcast_to(np.linspace(30, 45, backscatter_db.shape[2]), backscatter_db.shape[1:])[None]
    return write_image(
        directory / "export.tif",
        np.concatenate([backscatter_db, angle]),
        ("VV", "VH", "angle"),
        georeference=georeference,
    )


def write_earth_engine_unnamed(directory, backscatter_db, georeference, day):
    return write_image(
        directory / "export.tif",
        np.concatenate([to_power(backscatter_db), np.full_like(backscatter_db[:1], 39) + backscatter_db[:1] / 100]),
        georeference=georeference,
    )


def write_earth_engine_tiles(directory, backscatter_db, georeference, day):
    for top in (0, 256):
        for left in (0, 256, 512):
            write_image(
                directory / f"x-{top:010}-{left:010}.tif",
                backscatter_db[:, top : top + 256, left : left + 256],
                ("VV", "VH"),
                georeference=translate_georeference(georeference, top, left),
            )
    return directory


def write_snap(directory, backscatter_db, georeference, day):
    return write_image(directory / "subset_TC.tif", to_power(backscatter_db[::-1]), georeference=georeference, nodata=0)


def write_snap_db(directory, backscatter_db, georeference, day):
    return write_image(directory / "subset_TC_dB.tif", backscatter_db[::-1], georeference=georeference)


def write_snap_dimap(directory, backscatter_db, georeference, day):
    for band, name in zip(backscatter_db, ("VV", "VH"), strict=True):
        write_image(
            directory / "product.data" / f"Sigma0_{name}.img", to_power(band), georeference=georeference, driver="ENVI"
        )
    write_image(
        directory / "product.data" / "elevation.img", backscatter_db[0] + 40, georeference=georeference, driver="ENVI"
    )
    (directory / "product.dim").write_text("<Dimap_Document/>")
    return directory / "product.dim"


def write_sentinel_hub(directory, backscatter_db, georeference, day):
    for band, name in zip(backscatter_db, ("VV", "VH"), strict=True):
        stem = f"2017-09-{day}-00_00_2017-09-{day}-23_59_Sentinel-1_IW_VV+VH_{name}_(Raw)"
        write_image(
            directory / f"{stem}.tiff", np.stack([to_power(band), np.ones_like(band)]), georeference=georeference
        )
    return zip_directory(directory)


def create_hyp3_writer(letter, convert):
    def write_product(directory, backscatter_db, georeference, day):
        stem = f"S1C_IW_201709{day}T101201_DVP_RTC10_G_g{letter}uned_FD6A"
        for band, name in zip(backscatter_db, ("VV", "VH"), strict=True):
            write_image(directory / f"{stem}_{name}.tif", convert(band), georeference=georeference, nodata=0)
        for name, value in (("dem", 12), ("inc_map", 0.6), ("area", 0.9)):
            write_image(directory / f"{stem}_{name}.tif", value + backscatter_db[0] / 100, georeference=georeference)
        write_image(
            directory / f"{stem}_ls_map.tif", np.ones(backscatter_db.shape[1:], "uint8"), georeference=georeference
        )
        write_image(
            directory / f"{stem}_rgb.tif",
            np.random.default_rng(0).integers(255, size=(3, 9, 9), dtype="uint8"),
            georeference=georeference,
        )
        write_image(directory / f"{stem}.png", np.zeros((9, 9), "uint8"), georeference={})
        (directory / f"{stem}.README.md.txt").write_text("About")
        return zip_directory(directory)

    return write_product


def write_opera(directory, backscatter_db, georeference, day):
    for burst, top in enumerate((0, 150, 300)):
        stem = f"OPERA_L2_RTC-S1_T115-24570{burst}-IW2_201709{day}T10120{burst}Z_20240204T155800Z_S1D_30_v1.0"
        burst_power, flags = (
            to_power(backscatter_db[:, top : top + 200]),
            np.zeros((200, backscatter_db.shape[2]), "uint8"),
        )
        if burst == 0:  # layover that the next burst sees well
            burst_power[:, 170:], flags[170:] = 1e-4, 2
        for band, name in zip(burst_power, ("VV", "VH"), strict=True):
            write_image(
                directory / f"{stem}_{name}.tif",
                band,
                georeference=translate_georeference(georeference, top),
                nodata=np.nan,
            )
        write_image(
            directory / f"{stem}_mask.tif", flags, georeference=translate_georeference(georeference, top), nodata=255
        )
    return directory


def write_planetary_computer_scene(directory, backscatter_db, georeference, day):
    padded = (
        np.pad(to_power(backscatter_db), [(0, 0), (day % 14, 0), (0, 0)], constant_values=-32768)
        if day == 14 + 1
        else to_power(backscatter_db)
    )
    georeference = translate_georeference(georeference, backscatter_db.shape[1] - padded.shape[1])
    return [
        write_image(directory / f"iw-{name}.rtc.tiff", band, georeference=georeference, nodata=-32768)
        for band, name in zip(padded, ("vv", "vh"), strict=True)
    ]


def write_unnamed_amplitude(directory, backscatter_db, georeference, day):
    return write_image(directory / "x.tif", to_power(backscatter_db / 2), georeference=georeference)


def write_unnamed_files(directory, backscatter_db, georeference, day):
    return [
        write_image(directory / f"band{index}.tif", band, georeference=georeference)
        for index, band in enumerate(backscatter_db[::-1])
    ]


def write_scaled_integers(directory, backscatter_db, georeference, day):
    path = write_image(
        directory / "x.tif",
        np.round(backscatter_db * 100).astype("int16"),
        ("VV", "VH"),
        georeference=georeference,
        compress="lzw",
    )
    with rasterio.open(path, "r+") as dataset:
        dataset.scales = (0.01, 0.01)
    return path


def write_unicode_names(directory, backscatter_db, georeference, day):
    return zip_directory(
        write_image(
            directory / "après la crue" / "أربيل <b>洪水 {x} [1]*!#?%20.TIF", backscatter_db, georeference=georeference
        ).parent,
        directory / "crue {été} #1!.zip",
    )


PRODUCT_WRITERS = [
    write_earth_engine,
    write_earth_engine_unnamed,
    write_earth_engine_tiles,
    write_snap,
    write_snap_db,
    write_snap_dimap,
    write_sentinel_hub,
    write_opera,
    write_planetary_computer_scene,
]


PRODUCT_WRITERS += [write_unnamed_amplitude, write_unnamed_files, write_scaled_integers, write_unicode_names]


PRODUCT_WRITERS = {write_product.__name__: write_product for write_product in PRODUCT_WRITERS} | {
    "hyp3_power": create_hyp3_writer("p", to_power),
    "hyp3_db": create_hyp3_writer("d", np.copy),
    "hyp3_amplitude": create_hyp3_writer("a", lambda backscatter_db: to_power(backscatter_db / 2)),
}


@pytest.fixture(scope="module")
def real_pair(data, tmp_path_factory):
    paths, dates = [data / "puerto-rico" / f"{name}_03.tiff" for name in ("preflood3", "postflood1")], []
    for path in paths:
        with rasterio.open(path) as dataset:
            dates.append(dataset.read([2, 1]))
            georeference = {"crs": dataset.crs, "transform": dataset.transform}
    return *dates, georeference, read_flood_classes(floodcore.detect(*paths, tmp_path_factory.mktemp("clean") / "run"))


@pytest.mark.parametrize("layout", PRODUCT_WRITERS)
def test_detect_gives_same_map_for_every_layout(real_pair, layout, tmp_path):
    before, after, georeference, expected_classes = real_pair
    pre, post = (
        PRODUCT_WRITERS[layout](tmp_path / "pre", before, georeference, 15),
        PRODUCT_WRITERS[layout](tmp_path / "post", after, georeference, 27),
    )
    result = floodcore.detect(pre, post, tmp_path / "run")
    assert compute_mask_iou(read_flood_classes(result) == 1, expected_classes == 1) >= 0.99
    assert result.record.inputs.bands == ("VV", "VH")
    assert result.warnings == []


def test_detect_accepts_dates_in_different_units(real_pair, tmp_path):
    before, after, georeference, _ = real_pair
    unnamed_path = write_image(tmp_path / "unnamed.tif", to_power(before[1]), georeference=georeference)
    mixed = floodcore.detect(
        unnamed_path, write_image(tmp_path / "b.tif", after, georeference=georeference), tmp_path / "mixed"
    )
    named = floodcore.detect(
        write_image(tmp_path / "a_VH.tif", before[1], georeference=georeference),
        write_image(tmp_path / "b_VH.tif", after[1], georeference=georeference),
        tmp_path / "vh",
    )
    assert compute_mask_iou(read_flood_classes(mixed) == 1, read_flood_classes(named) == 1) >= 0.99


@pytest.mark.parametrize(
    ("crs", "pixel_m", "min_iou"), [("EPSG:32619", 10, 0.9), ("EPSG:3857", 10, 0.9), ("EPSG:32619", 30, 0.8)]
)
def test_detect_resamples_before_on_other_grid(real_pair, tmp_path, crs, pixel_m, min_iou):
    before, after, georeference, expected_classes = real_pair
    bounds = rasterio.transform.array_bounds(*expected_classes.shape, georeference["transform"])
    transform, width, height = calculate_default_transform(
        georeference["crs"], crs, *expected_classes.shape[::-1], *bounds, resolution=pixel_m
    )
    warped, resampling = (
        np.zeros((2, height, width), "float32"),
        Resampling.average if pixel_m > 10 else Resampling.nearest,
    )
    reproject(
        to_power(before),
        warped,
        georeference["transform"],
        src_crs=georeference["crs"],
        dst_transform=transform,
        dst_crs=crs,
        resampling=resampling,
    )
    pre = write_image(tmp_path / "a.tif", warped, ("VV", "VH"), georeference={"crs": crs, "transform": transform})
    pixel_classes = read_flood_classes(
        floodcore.detect(pre, write_image(tmp_path / "b.tif", after, georeference=georeference), tmp_path / "run")
    )
    assert compute_mask_iou(pixel_classes == 1, (expected_classes == 1) & (pixel_classes != 255)) >= min_iou
    assert np.mean(pixel_classes == 255) < 0.02


def test_detect_uses_grid_of_coarser_after(real_pair, tmp_path):
    before, after, georeference, expected_classes = real_pair
    coarse = to_db(to_power(after[:, :498]).reshape(2, 166, 3, 176, 3).mean((2, 4)))
    post = write_image(
        tmp_path / "b.tif",
        coarse,
        georeference=georeference | {"transform": georeference["transform"] @ Affine.scale(3)},
    )
    pixel_classes = read_flood_classes(
        floodcore.detect(write_image(tmp_path / "a.tif", before, georeference=georeference), post, tmp_path / "run")
    )
    assert compute_mask_iou(pixel_classes == 1, expected_classes[1:498:3, 1::3] == 1) > 0.7


@pytest.mark.parametrize(
    ("name", "bands", "units"),
    [
        ("Sentinel1_SAR_PKR.tif", ["VV"], "db"),
        ("harvey_crop.tif", ["VV", "VH"], "db"),
        ("rendered/postflood_VV_01.tiff", ["picture"], "picture"),
    ],
)
def test_open_pair_reads_unusual_real_files(data, name, bands, units):
    metadata = floodcore.open_pair(data / "odd" / name, data / "odd" / name).describe()["post"]["bands"]
    assert [(band["polarisation"], band["units"]) for band in metadata] == [(band, units) for band in bands]
