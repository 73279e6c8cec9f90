"""Parsing of the CSV list of a batch."""

import pytest

from floodcore.inference.batch import read_batch_rows


@pytest.mark.parametrize("preamble", ["", "sep=;\r\n", "Floods of May, 2024;;;\r\n\r\n"])
def test_read_batch_rows_accepts_spreadsheet_csv(tmp_path, preamble):
    text = f"\ufeff{preamble}Name;Pre;Post;Post date\r\nA, north; a.tif ;b.tif;2024-05-06\r\n;;;\r\n"
    (tmp_path / "list.csv").write_bytes(text.encode())
    (row,) = read_batch_rows(tmp_path / "list.csv", "otsu")
    assert (row.name, row.pre, row.post_date) == ("A, north", [str(tmp_path / "a.tif")], "2024-05-06")
