import pytest

from gateway.model import is_secret
from gateway.tables.device_columns import column_names


@pytest.mark.parametrize(
    "header", ["AppKeyHex", "AppKey1", "AppKeys", "App-Schlüssel", "PINCode", "PWD", "Passcode", "AT PIN", "Key 2"]
)
def test_a_secret_is_known_however_it_is_spelt(header):
    assert is_secret(*column_names([header]))


@pytest.mark.parametrize("header", ["Monkey house", "Shipping", "Mapping", "Turkey", "Pink", "Compass", "Keyholder"])
def test_ordinary_columns_stay_ordinary(header):
    assert not is_secret(*column_names([header]))
