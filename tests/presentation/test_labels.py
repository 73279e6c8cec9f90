import pytest

from floodcore.messages.i18n import use_locale
from floodcore.presentation import labels


@pytest.mark.parametrize(("tag", "expected"), [("fire_station", "caserne de pompiers"), ("primary", "primary")])
def test_translate_facility_type_translates_only_known_tags(tag, expected):
    with use_locale("fr"):
        assert labels.translate_facility_type(tag) == expected
