import csv
import io

import pytest
from openpyxl import Workbook, load_workbook

from gateway.errors import UserError
from gateway.tables import device_sheet
from tests.harness import FREEZER, FRIDGE

KEY = "2B7E151628AED2A6ABF7158809CF4F3C"
ROWS = [
    ["DEV EUI", "Name", "Display Name", "Active", "Latitude", "DEV ADDR", "NETSKEY", "Install date"],
    ["a8 40 41 00 00 00 00 01", "küche", "Walk-in; large, cold", "yes", "48,5", "01831349", KEY.lower(), "2026-01-05"],
    [FRIDGE, "café", 'The "milk" fridge', "FALSE", "", "", "", ""],
]
CELLS = [
    [FREEZER, "küche", "Walk-in; large, cold", "1", "48.5", "01831349", KEY, "2026-01-05"],
    [FRIDGE, "café", 'The "milk" fridge', "0", "", "", "", ""],
]
COLUMNS = ["deviceid", "name", "displayname", "active", "lat", "devaddr", "nwkskey", "install_date"]
EXPECTED = [dict(zip(COLUMNS, cells, strict=True)) for cells in CELLS]
UNTIDY = [["Sensors, as of January"], [], ROWS[0], ROWS[1], [""] * 8, ROWS[0], ROWS[2], []]


def as_csv(rows, separator=",", encoding="utf-8"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue().encode(encoding)


def as_xlsx(rows):
    book, file = Workbook(), io.BytesIO()
    book.active.append(["Notes come first"])
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    book.save(file)
    return file.getvalue()


def read(content):
    return [row.cells for row in device_sheet.read(content, "keys.csv")]


def refusal(content):
    with pytest.raises(UserError) as raised:
        read(content)
    return str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t|")
def test_any_separator_and_encoding_under_a_title(separator, encoding):
    assert read(as_csv(UNTIDY, separator, encoding)) == EXPECTED


def test_a_workbook():
    assert read(as_xlsx(UNTIDY)) == EXPECTED


def test_the_eui_is_the_id_where_a_sheet_has_both():
    [row] = read(as_csv([["Device ID", "devEui"], ["shelf-1", FREEZER]]))
    assert row == {"device_id": "shelf-1", "deviceid": FREEZER}


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("DEV EUI", "2.64652E+15"),
        ("DEV EUI", "4100001234"),
        ("APP EUI", "100"),
        ("DEV ADDR", "1831349"),
        ("DEV ADDR", "1.82E+13"),
    ],
)
def test_what_excel_damaged_is_refused_with_row_column_and_cause(site, header, cell):
    row = {"DEV EUI": "A840410000000009", "APP EUI": "A000000000000100", "DEV ADDR": "01822E10"}
    file = site.folder / "keys.csv"
    file.write_bytes(as_csv([row, row.values(), (row | {"DEV EUI": "A84041000000000A", header: cell}).values()]))
    message = site.run("devices", "import", file, exit_code=1).stderr
    assert f"row 3, column {header}" in message
    assert "Excel" in message
    assert len(site.json("devices", "list")) == 3


def test_a_long_id_in_a_numeric_cell_is_refused():
    assert "row 2, column deviceid: Excel" in refusal(as_xlsx([["deviceid"], [2646524545245245]]))


def test_a_refusal_does_not_quote_a_key():
    message = refusal(as_csv([["deviceid", "AppKey"], [FREEZER, KEY[:-1]]]))
    assert "needs 32 hex digits, and has 31" in message
    assert KEY[:8] not in message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,place\na,b", "no header row"),
        (f"deviceid,name\n{FREEZER},a\n{FREEZER.lower()},b", "also in row 2"),
        (f"deviceid,name\n{FREEZER},a\n{FRIDGE},a", "also in row 2"),
        (f"deviceid,active\n{FREEZER},maybe", "neither yes nor no"),
        (f"deviceid,offline_after\n{FREEZER},60", "not a duration"),
        (f"deviceid,name\n{FREEZER},a,b", "more cells than the header"),
        (f'deviceid,address\n{FREEZER},"Hall\n{FRIDGE},Cafe', "close its quote"),
        (f'name,deviceid,address\na,{FREEZER},"Hall\nb,{FRIDGE},Cafe', "close its quote"),
        ('name,deviceid,address\na,one,"Hall\nb,two,Cafe', "close its quote"),
        ("deviceid,name\n,a", "it is empty"),
        ("deviceid,partnumber\nA84041O000000001,lht65", "not 0-9 or A-F"),
        ("PK\x03\x04 cut short", "cannot be read"),
    ],
)
def test_a_sheet_in_doubt_is_refused_with_its_cause(text, cause):
    assert cause in refusal(text.encode())


def test_a_workbook_may_show_only_one_device_table():
    book, file = load_workbook(io.BytesIO(as_xlsx(ROWS))), io.BytesIO()
    other = book.copy_worksheet(book.worksheets[1])
    book.save(file)
    assert "sheets 2 and 3 each hold a device table" in refusal(file.getvalue())
    other["B2"], other["I1"], other.sheet_state = "old", "Profile", "hidden"
    book.save(file := io.BytesIO())
    assert read(file.getvalue()) == EXPECTED


def test_a_column_of_keys_is_secret_whatever_its_header():
    assert read(as_csv([["deviceid", "Radio"], [FREEZER, KEY]])) == [{"deviceid": FREEZER, "radio_key": KEY}]
