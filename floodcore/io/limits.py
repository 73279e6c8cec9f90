"""Input size limits. Each is far above the size of a mosaic of several swaths."""

MAX_PIXELS = 10_000_000_000  # in a raster or a mosaic: 23 swaths
MAX_SIZE_PX = 500_000
MAX_BANDS = 64
MAX_BLOCK_BYTES = 2**29  # GDAL holds a whole block in memory
MAX_FILES = 5_000
MAX_DATES = 36  # in a baseline: a year of passes
MAX_ZIP_BYTES = 200 * 2**30
MAX_ZIP_RATIO = 500  # uncompressed to compressed size, for members over MIN_RATIO_CHECK_BYTES
MIN_RATIO_CHECK_BYTES = 2**26
MAX_VECTOR_BYTES = 2**30
MAX_STREAMED_VECTOR_BYTES = 2**32  # after decompression, of formats that are filtered batch by batch
MAX_WORKBOOK_BYTES = 2**26  # GDAL holds every cell of a sheet in memory
MAX_TEXT_VECTOR_BYTES = 2**28  # GeoJSON and KML take ten times their size in memory
