"""The device table's columns: what people call them, and what each may hold. No error quotes a secret."""

import re

from gateway.model import bare_hex, is_eui, is_secret, normal_id
from gateway.times import parse_limit

# Where a sheet has several spellings of one column, the first listed wins and the rest are kept as they are.
SPELLINGS = {
    "deviceid": "deveui deviceeui sensoreui eui deviceid devid sensorid id",
    "name": "name devicename",
    "displayname": "displayname",
    "address": "address",
    "manufacturer": "manufacturer brand vendor",
    "partnumber": "partnumber partno model",
    "active": "active isactive inservice enabled",
    "lat": "lat latitude",
    "long": "long longitude lon lng",
    "source": "source",
    "profile": "profile",
    "offline_after": "offlineafter",
    "joineui": "joineui appeui applicationeui",
    "appkey": "appkey applicationkey",
    "devaddr": "devaddr deviceaddr devaddress",
    "nwkskey": "nwkskey netskey networksessionkey nwksessionkey",
    "appskey": "appskey applicationsessionkey appsessionkey",
}
MAX_CELL = 2000
_HEX_DIGITS = {"joineui": 16, "appkey": 32, "devaddr": 8, "nwkskey": 32, "appskey": 32}
HEX_COLUMNS = {"deviceid", *_HEX_DIGITS}
_YES = {"1", "1.0", "yes", "y", "true", "t", "on", "x", "active", "ja", "wahr", "oui", "vrai"}
_NO = {"0", "0.0", "no", "n", "false", "f", "off", "inactive", "nein", "falsch", "non", "faux"}
_NOTHING = {"-", "n/a", "#n/a", "na", "null", "none", "nan"}
_SCIENTIFIC = re.compile(r"\d[.,]\d+E[+-]?\d+|\dE[+-]\d+", re.IGNORECASE)
_EXCEL_FIX = "Format the column as Text and enter it again from the original"
AS_NUMBER = f"Excel has probably stored it as a number, which loses digits. {_EXCEL_FIX}"


def column_names(headers: list[str]) -> list[str]:
    """Each header's column: a known one however it is spelt, else the header in snake case."""
    names = [re.sub(r"[\W_]+", "_", header.lower()).strip("_") for header in headers]
    squeezed = [re.sub(r"[\W_]|\(.*?\)", "", header.lower()) for header in headers]
    for column, spellings in SPELLINGS.items():
        if best := next((spelling for spelling in spellings.split() if spelling in squeezed), None):
            names = [
                column if spelling == best else f"other_{name}" if name == column else name
                for name, spelling in zip(names, squeezed, strict=True)
            ]
    return names


def clean(column: str, text: str) -> str:
    """A cell as it is stored, where empty means not set. Raises ValueError with the cause."""
    text = text.strip()
    if len(text) > MAX_CELL:
        raise ValueError(f"a cell may have {MAX_CELL} characters; look for a quote that is not closed")
    if column in HEX_COLUMNS:
        text = text.removeprefix("=").strip("\"'")  # how people stop Excel from making a number
        if _SCIENTIFIC.fullmatch(text):
            raise ValueError(f"{'it' if is_secret(column) else text} is in scientific notation. {AS_NUMBER}")
    if not text or (column in (*HEX_COLUMNS, "lat", "long", "offline_after") and text.lower() in _NOTHING):
        return ""
    if column in _HEX_DIGITS:
        return _hex(text, _HEX_DIGITS[column])
    match column:
        case "deviceid":
            return _deviceid(text)
        case "name" if not text.isprintable():
            raise ValueError("a name cannot hold a line break or a control character")
        case "active":
            return _yes_or_no(text)
        case "lat" | "long":
            return _degrees(text, 90 if column == "lat" else 180)
        case "offline_after":
            parse_limit(text)
    return text


def require_eui(deviceid: str) -> None:
    """Refuses what is nearly an EUI. A word, such as an id from The Things Stack, passes."""
    digits = bare_hex(deviceid)
    strays = len(re.sub(r"[0-9A-F]", "", digits))
    if not is_eui(deviceid) and (not strays or (strays <= 2 and len(digits) >= 14)):
        _hex(deviceid, 16)


def _deviceid(text: str) -> str:
    deviceid = normal_id(text)
    if not re.fullmatch(r"\w[\w.:@/-]{0,63}", deviceid):
        raise ValueError("an id is an EUI of 16 hex digits, or one word of up to 64 characters")
    return deviceid


def _hex(text: str, length: int) -> str:
    digits = bare_hex(text)
    if re.search(r"[^0-9A-F]", digits):
        raise ValueError(f"it needs {length} hex digits, and holds a character that is not 0-9 or A-F")
    if len(digits) != length:
        cause = f". Excel has probably dropped leading zeros or made a number of it. {_EXCEL_FIX}"
        raise ValueError(f"it needs {length} hex digits, and has {len(digits)}{cause * digits.isdecimal()}")
    return digits


def _yes_or_no(text: str) -> str:
    if text.lower() not in _YES | _NO:
        raise ValueError(f"{text[:20]!r} is neither yes nor no; write 1 or 0")
    return "1" if text.lower() in _YES else "0"


def _degrees(text: str, limit: int) -> str:
    number = text.replace(",", ".").replace("\N{MINUS SIGN}", "-").removesuffix("°")
    if not re.fullmatch(r"[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?", number) or abs(float(number)) > limit:
        raise ValueError(f"{text[:20]!r} is not in decimal degrees from -{limit} to {limit}")
    return number
