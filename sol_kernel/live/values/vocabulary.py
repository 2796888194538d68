"""The names of types and dtypes that may be said to a worker. A name that is not here could be the user's data."""

from __future__ import annotations

import re

_NUMPY_SCALARS = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "complex64", "longdouble", "datetime64", "timedelta64"),
)
ATOMS = frozenset(
    {
        *("int", "complex", "bytes", "bytearray", "range", "ellipsis", "Decimal", "Fraction", "UUID", "Enum"),
        *("date", "time", "datetime", "timedelta", "Path", "PurePosixPath", "PureWindowsPath"),
        *("class", "module", "function", "dtype", "masked", "NA", "NaT", "Timestamp", "Timedelta", "Period"),
        *(f"numpy.{name}" for name in _NUMPY_SCALARS),
    }
)
SEQUENCES = frozenset({"list", "tuple", "deque", "dict_keys", "dict_values", "dict_items"})
SETS = frozenset({"set", "frozenset"})
MAPPINGS = frozenset({"dict", "OrderedDict", "Counter", "defaultdict", "mappingproxy"})
RECORDS = frozenset({"dataclass", "namedtuple", "SimpleNamespace", "slice", "object", "Interval", "structured array"})
ARRAYS = frozenset({"ndarray", "matrix", "recarray", "MaskedArray", "numpy.void", "pandas array"})
FRAMES = frozenset({"DataFrame", "polars.DataFrame"})
TABLES = FRAMES | {"Series", "Index", "polars.Series"}

TIME_UNITS = "Y|M|W|D|h|m|s|ms|us|ns|ps|fs|as"
_DTYPE = re.compile(
    rf"""(?: (?:datetime64|timedelta64) (?:\[(?:{TIME_UNITS})\])?
      | (?:Datetime|Duration) \(time_unit='(?:ms|us|ns)'
      | (?:u?int|U?Int|[fF]loat|complex) (?:8|16|32|64|128|256)
      | category\(ordered\) | (?:string|str)\((?:python|pyarrow)\)
      | object|boolean|bool|category|string|large_string|str|period|interval|Sparse|StringDType
      | double|float|halffloat|timestamp|duration|date32|date64|time32|time64|decimal128|decimal256
      | binary|large_binary|list|large_list|struct|map|dictionary|null
      | Boolean|String|Binary|Categorical|Enum|Date|Time|Decimal|List|Array|Struct|Object|Null
    ) (?![A-Za-z0-9_])""",
    re.VERBOSE,
)
_FIXED_WIDTH = {"U": "unicode", "S": "bytes", "V": "void"}


def dtype_word(dtype: str) -> str:
    """Return the dtype without its categories, zone, fields or width."""
    fixed = re.fullmatch(r"[<>|]([USV])\d+", dtype)
    if fixed:
        return _FIXED_WIDTH[fixed[1]]
    known = _DTYPE.match(dtype)
    if not known:
        return "another dtype"
    word = known[0] + ")" if "time_unit" in known[0] else known[0]
    if dtype.endswith("[pyarrow]"):
        return f"{word}[pyarrow]"
    is_zoned = (word.startswith("datetime64[") and word != dtype) or "time_zone='" in dtype
    return f"{word} with a time zone" if is_zoned else word
