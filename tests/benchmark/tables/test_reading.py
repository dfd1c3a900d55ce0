import gzip
import tempfile
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from pandas.testing import assert_frame_equal

from baselines.errors import InputError
from benchmark.tables import delimited, limits, source, text_file
from benchmark.tables.reading import read_table

CLEAN = """\
Größe,city,joined,arm,spend
1,Köln,2024-01-31,control,1234.5
2,São Paulo,2024-02-01,e-mail,-0.25
3,Köln,2024-02-03,control,
4,,2024-03-04,e-mail,7
5,Köln,2024-12-05,control,0.125
"""
EXPECTED = pd.DataFrame(
    {
        "Größe": [1, 2, 3, 4, 5],
        "city": ["Köln", "São Paulo", "Köln", None, "Köln"],
        "joined": pd.to_datetime(
            ["2024-01-31", "2024-02-01", "2024-02-03", "2024-03-04", "2024-12-05"]
        ).as_unit("us"),
        "arm": ["control", "e-mail", "control", "e-mail", "control"],
        "spend": [1234.5, -0.25, np.nan, 7, 0.125],
    }
)
HEADER, *ROWS = CLEAN.splitlines()


def lines(*rows):
    return "\n".join(rows) + "\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return write_and_read


SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode()),
    "no last line end": CLEAN.rstrip(),
    "title": "Spring campaign, final\nExported 2024-05-01\n\n" + CLEAN,
    "padded title": "Spring campaign,,,,\nOwner,Ann,,,\n,,,,\n" + CLEAN,
    "title over two lines": '"Spring\ncampaign",,,,\n' + CLEAN,
    "title as wide as the table": "Spring, mail, Ann, May 3, 2024\n" + CLEAN,
    "comment": "# one, two, three, four\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": lines("", HEADER, "", *ROWS[:2], ",,,,", "  ", *ROWS[2:], ",,,,", ""),
    "saved index": lines(f",{HEADER}", *(f"{i},{row}" for i, row in enumerate(ROWS))),
    "index saved twice": lines(
        f",Unnamed: 0,{HEADER}", *(f"{i},{i},{row}" for i, row in enumerate(ROWS))
    ),
    "row names of R": lines(HEADER, *(f'"{i + 1}",{row}' for i, row in enumerate(ROWS))),
    "empty margins": lines(*(f",{row},," for row in (HEADER, *ROWS))),
    "trailing delimiter": lines(HEADER, *(f"{row}," for row in ROWS)),
    "repeated header": lines(HEADER, *ROWS[:2], HEADER, *ROWS[2:]),
    "totals": CLEAN + "Total,,,,1241.375\n",
    "remark": CLEAN + "\n(5 rows)\n",
    "spaces": CLEAN.replace(",", " , "),
    "all quoted": lines(*('"' + row.replace(",", '","') + '"' for row in (HEADER, *ROWS))),
    "spaces before quotes": CLEAN.replace(",Köln", ', "Köln"'),
    "letter case": CLEAN.replace("03,control", "03,CONTROL\xa0"),
    "typed loosely": CLEAN.replace("03,control", "03,ｃｏｎｔｒｏｌ."),
    "decomposed accents": CLEAN.replace("3,Köln", "3,Ko\u0308ln"),
    "words for missing": CLEAN.replace(",,", ",NA,").replace(",\n", ",#N/A\n"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_each_way_of_saving_gives_the_clean_table(read, form):
    assert_frame_equal(read(SAVED_AS[form]).frame, EXPECTED)


@pytest.mark.parametrize(
    ("form", "note"),
    [
        ("title", "Skipped 2 rows above the header."),
        ("saved index", "Skipped column 1, a saved index without a name."),
        ("decimal commas", "Numbers were read with a decimal comma."),
        ("empty rows", "Skipped 3 empty rows."),
        ("totals", "Skipped the totals under the table: 'Total'."),
    ],
)
def test_what_is_skipped_or_interpreted_is_noted(read, form, note):
    assert note in read(SAVED_AS[form]).notes


def test_parquet_with_a_saved_index_and_typed_columns(tmp_path):
    frame = EXPECTED.assign(
        joined=[moment.date() for moment in EXPECTED.joined],
        arm=EXPECTED.arm.astype("category"),
        spend=[None if np.isnan(v) else Decimal(str(v)) for v in EXPECTED.spend],
    )
    frame.set_axis([9, 4, 7, 1, 3]).to_parquet(tmp_path / "table.parquet")
    assert_frame_equal(read_table(tmp_path / "table.parquet").frame, EXPECTED)


def test_excel_with_a_cover_sheet_a_title_and_numbers_stored_as_text(tmp_path):
    book = Workbook()
    book.active.append(["Read me first"])
    book.create_sheet("empty")
    sheet = book.create_sheet("data")
    for row in (["Spring campaign"], [], list(EXPECTED)):
        sheet.append(row)
    for size, *rest in EXPECTED.astype(object).where(EXPECTED.notna(), None).to_numpy():
        sheet.append([str(size) if size % 2 else size, *rest])
    book.save(tmp_path / "table.xlsx")
    table = read_table(tmp_path / "table.xlsx")
    assert_frame_equal(table.frame, EXPECTED)
    assert "'data'" in table.notes[0]


def test_a_dataframe_is_cleaned_and_left_as_it_was():
    frame = pd.DataFrame(
        {
            "Unnamed: 0": range(5),
            " Größe ": pd.array([1, 2, 3, 4, 5], "Int32"),
            "city": ["Köln", "São Paulo", "KÖLN ", "n/a", "Köln"],
            "joined": [date(2024, *day) for day in ((1, 31), (2, 1), (2, 3), (3, 4), (12, 5))],
            "arm": EXPECTED.arm.astype("category"),
            "spend": ["1234.5", -0.25, None, 7, 0.125],
        }
    ).set_axis(list("vwxyz"))
    before = frame.copy(deep=True)
    cleaned = read_table(frame).frame
    assert_frame_equal(cleaned, EXPECTED.astype({"Größe": "int32"}))
    cleaned.iloc[0, 0] = 99
    assert_frame_equal(frame, before)


def column(read, cells, delimiter=";", beside="x"):
    rows = (f'"{cell}"{delimiter}"{beside}"' for cell in cells)
    return read(lines(f"value{delimiter}other", *rows)).frame["value"]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.50", "12"], [1234.5, 12]),
        (["1.234,50", "12"], [1234.5, 12]),
        (["1 234,5", "1\xa0000"], [1234.5, 1000]),
        (["1'234.5", "2"], [1234.5, 2]),
        (["1,23,456.5", "2"], [123456.5, 2]),
        (["$1,234.50", "-$3.00", "($4.00)"], [1234.5, -3, -4]),
        (["12,50 €", "3 €"], [12.5, 3]),
        (["12.5%", "100%"], [0.125, 1]),
        (["−2", "+3", "4-"], [-2, 3, -4]),
        (["1,5E-03", "0,125"], [0.0015, 0.125]),
        (["４９８６．１９", "12.5"], [4986.19, 12.5]),
        (["－１，２３４．５", "٤٩٫٥", "￥２"], [-1234.5, 49.5, 2]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["0", *["150"] * 20, "9223372036854775807"], [0, *[150] * 20, 2.0**63]),
        (["0", "None", "-", "?", "NULL"], [0, np.nan, np.nan, np.nan, np.nan]),
    ],
)
def test_numbers_as_people_write_them(read, cells, numbers):
    np.testing.assert_array_equal(column(read, cells), numbers)


@pytest.mark.parametrize(
    ("cell", "beside", "number"),
    [("1.234", "0,5", 1234), ("1.234", "0.5", 1.234), ("1,234", "0,5", 1.234)],
)
def test_other_columns_settle_a_doubtful_separator(read, cell, beside, number):
    assert column(read, [cell, "5"], beside=beside)[0] == number


@pytest.mark.parametrize("cell", ["1.234", "1,234"])
def test_a_separator_that_nothing_settles_is_refused(read, cell):
    with pytest.raises(InputError, match=f"'value', '{cell}' may have a decimal mark"):
        column(read, [cell, "5"])


@pytest.mark.parametrize(
    "cells",
    [
        ["00123", "04109"],
        ["01", "10", "007x"],
        ["9007199254740993", "9007199254740992"],
        ["$5", "€5"],
        ["10²", "3½"],
        ["1/15/28", "1/15/31"],
        ["1/15/25", "1/15/26", "1/15/40", "1/15/50"],
        ["1/15/28", "1/15/40", "1/15/70", "1/15/98"],
        ["1-2", "3-4"],
        ["1.2.3", "1.10.0"],
        ["None", "Gold"],
        ["None", "10%", "20%"],
        ["Total", "Shell", "Total"],
        ["01/02/2024", "03/04/2024"],
        ["13/01/2024", "01/13/2024"],
    ],
)
def test_cells_that_would_lose_meaning_stay_text(read, cells):
    assert list(column(read, cells)) == cells


@pytest.mark.parametrize(
    ("cells", "second"),
    [
        (["31/01/2024", "01/02/2024"], datetime(2024, 2, 1)),
        (["1/31/24", "1/2/24 2:05 PM"], datetime(2024, 1, 2, 14, 5)),
        (["03.04.2024", "01.02.2024"], datetime(2024, 2, 1)),
        (["2024/1/31", "2024/2/1 9:00"], datetime(2024, 2, 1, 9)),
        (["31-Jan-24", "1 February 2024"], datetime(2024, 2, 1)),
        (["Jan 31, 2024", "Feb 1, 2024"], datetime(2024, 2, 1)),
        (["2024-01-31T00:00:00Z", "2024-02-01T01:00:00+02:00"], datetime(2024, 1, 31, 23)),
        (["1/15/70", "12/25/59"], datetime(1959, 12, 25)),
        (["1/15/90", "12/25/30 9:30"], datetime(1930, 12, 25, 9, 30)),
        (["15.01.70", "01.02.29"], datetime(2029, 2, 1)),
        (["15-Jan-70", "29 Feb 00"], datetime(2000, 2, 29)),
        (["2024-01-31", "２０２４-０２-０１"], datetime(2024, 2, 1)),
        (["2024-01-31", "9999-12-31"], datetime(9999, 12, 31)),
    ],
)
def test_dates_as_people_write_them(read, cells, second):
    assert column(read, cells)[1] == second


def test_a_saved_index_beside_a_single_column(read):
    assert read(",a\n0,x\n1,y\n").frame.to_dict("list") == {"a": ["x", "y"]}


def test_identifiers_keep_their_letter_case(read):
    names = [f"{letter}{number}x" for number in range(1500) for letter in "aA"]
    assert column(read, names).nunique() == 3000


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize(
    "word",
    [
        "¥5 off",
        "Sì",
        "1º",
        "2×4",
        "½",
        "Âge",
        "Ø",
        "Köln",
        "café",
        "£5 off",
        "Niño",
        "it’s",
        "Ærø – Å",
        "50 €",
    ],
)
def test_one_late_word_is_decoded(read, encoding, word):
    content = "n,word\n" + "1,plain\n" * 10_000 + f"2,{word}\n"
    assert read(content.encode(encoding)).frame.word.iloc[-1] == word


@pytest.mark.parametrize("word", ["東京", "Москва", "😀", "Ã©", "ÀÉÎõü§¶", "مرحبا"])
def test_utf_8_is_never_taken_for_another_encoding(read, word):
    assert read(f"n,word\n1,{word}\n2,{word}\n").frame.word[0] == word


LEGACY = {
    "cp1251": ["Москва", "Казань", "Омск"],
    "cp1250": ["Łódź", "Kraków", "Gdańsk"],
    "cp932": ["東京", "大阪", "名古屋"],
    "mac_roman": ["München", "Köln", "Düsseldorf"],
    "cp1252": ["Tromsø", "España", "Århus"],
    "cp1253": ["Αθήνα", "Πάτρα"],
    "cp949": ["서울", "부산"],
    "gb18030": ["北京", "上海", "广州"],
}


@pytest.mark.parametrize("plain_rows", [0, 40_000])
@pytest.mark.parametrize("encoding", LEGACY)
def test_other_encodings_give_the_text_as_typed(read, encoding, plain_rows):
    cities = ["London"] * plain_rows + LEGACY[encoding] * 50
    table = read(lines("n,city", *(f"{n},{c}" for n, c in enumerate(cities))).encode(encoding))
    assert list(table.frame.city) == cities
    assert text_file.title_of(encoding.replace("_", "-")) in table.notes[0]


def test_a_named_encoding_is_used(read):
    content = "n,city\n1,Rīga\n2,Šiauliai\n".encode("cp1257")
    table = read(content, encoding="Windows-1257")
    assert (list(table.frame.city), table.notes) == (
        ["Rīga", "Šiauliai"],
        ["Read the text as Windows-1257."],
    )
    with pytest.raises(InputError, match="not text in UTF-8"):
        read(content, encoding="utf8")
    for name in ("klingon", "zip"):
        with pytest.raises(InputError, match="Unknown --encoding"):
            read(content, encoding=name)


@pytest.mark.parametrize("shift", range(12))
@pytest.mark.parametrize("start", ["", "1,x\r" * 12])
def test_utf_8_with_old_mac_line_ends_survives_a_block_ending_anywhere(
    read, monkeypatch, start, shift
):
    monkeypatch.setattr(text_file, "_BLOCK_BYTES", 50 + shift)
    assert read("n,city\r" + start + "2,Köln東\r" * 40).frame.city.iloc[-1] == "Köln東"


@pytest.mark.parametrize(
    "pack", [str.encode, lambda t: t.encode("utf-16"), lambda t: gzip.compress(t.encode())]
)
def test_a_last_line_that_just_stops_is_a_caution(read, pack):
    assert "last line of table.csv is unfinished" in read(pack("a,b\n1,4000\n2,50")).cautions[0]
    assert read(pack('"a","b"\n"1","2"\n"3","4"\n"5",')).cautions
    for whole in ("a,b\n1,2\n", "a,b\r1,2\r", 'a,b\n1,"2"'):
        assert not read(pack(whole)).cautions


TYPED = pd.DataFrame({"price": [1.234, 12.5, 100.125], "size": ["1,5", "2,5", "1,5"]})


def _in_parquet(path):
    prices = pa.array([Decimal(f"{v:.3f}") for v in TYPED.price], pa.decimal128(10, 3))
    pl.from_arrow(pa.table({"price": prices, "size": list(TYPED["size"])})).write_parquet(path)
    return path


def _in_excel(path):
    TYPED.assign(price=[1.234, 12.501, 100.125]).to_excel(path.with_suffix(".xlsx"), index=False)
    return path.with_suffix(".xlsx")


@pytest.mark.parametrize(
    "store",
    [
        _in_parquet,
        _in_excel,
        lambda path: pd.read_parquet(_in_parquet(path)),
        lambda path: pd.read_parquet(_in_parquet(path), dtype_backend="pyarrow"),
        lambda path: pl.read_parquet(_in_parquet(path)),
        lambda _: TYPED[::2].astype(object),
        lambda _: TYPED[::2].astype("category"),
    ],
)
def test_a_typed_number_is_never_read_by_the_notation_of_text(store, tmp_path):
    frame = read_table(store(tmp_path / "table.parquet")).frame
    assert (frame.price.iloc[0], frame.price.iloc[-1], frame["size"][0]) == (1.234, 100.125, 1.5)


@pytest.mark.parametrize(
    ("text", "number"), [("$7", 1.234), ("7,5", "1.2340"), ("custom", "1.234")]
)
def test_nor_is_one_among_text_in_its_own_column(text, number):
    assert read_table(TYPED.assign(price=[1.234, 2, text])).frame.price[0] == number


@pytest.mark.parametrize("convert", [pl.from_pandas, lambda f: pl.from_pandas(f).lazy(), pa.table])
def test_other_libraries_frames_give_the_clean_table(convert):
    frame = convert(EXPECTED.assign(joined=[moment.date() for moment in EXPECTED.joined]))
    assert_frame_equal(read_table(frame).frame.astype({"joined": "datetime64[us]"}), EXPECTED)


def test_integers_too_wide_for_numpy_are_numbers():
    assert list(read_table(pl.DataFrame({"a": [1, 2]}, {"a": pl.Int128})).frame.a) == [1, 2]


def test_what_is_no_table_is_refused():
    with pytest.raises(InputError, match="path or a data frame, not a dict"):
        read_table({"a": [1]})


def workbook(path, stray_sheet, stray_cell):
    book = Workbook()
    book.active.title = "notes"
    book.create_sheet("data")
    for sheet, rows in (("notes", 3), ("data", 500)):
        for row in (["n", "half"], *([n, n / 2] for n in range(rows))):
            book[sheet].append(row)
    book[stray_sheet][stray_cell] = "see Ann"
    book.save(path / "book.xlsx")
    return path / "book.xlsx"


@pytest.mark.parametrize("cell", ["Z100", "A1048576"])
def test_the_sheet_with_the_most_filled_cells_is_read(tmp_path, cell):
    assert read_table(workbook(tmp_path, "notes", cell)).frame.shape == (500, 2)


@pytest.mark.parametrize("cell", ["XFD1048576", "XFD2"])
def test_a_cell_too_far_away_is_named_as_the_cause(tmp_path, cell):
    with pytest.raises(InputError, match=r"sheet 'data'.* stray cell"):
        read_table(workbook(tmp_path, "data", cell))


@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize("before", [0, 500])
def test_a_very_long_cell_is_read(read, before, quote):
    cell = "x" * 200_000 + "\ny" * len(quote)
    rows = ["1,short"] * before + [f"2,{quote}{cell}{quote}", "3,short"]
    assert len(read(lines("n,text", *rows)).frame.text[before]) == len(cell)


def test_a_cell_past_the_limit_is_named_as_the_cause(read):
    with pytest.raises(InputError, match=r"Line 3 .* past the limit of 4,000,000 characters"):
        read(lines("n,text", "1,a", "2," + "x" * 4_000_001, "3,b"))


def test_a_file_that_unpacks_to_far_too_much_is_refused(read, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 100_000)
    frame = pd.DataFrame({"a": [f"{'x' * 30_000}{n}" for n in range(100)], "b": 1})
    frame.to_csv(tmp_path / "t.csv.gz")
    frame.to_excel(tmp_path / "t.xlsx")
    frame.to_parquet(tmp_path / "t.parquet", compression="zstd")
    for name in ("t.csv.gz", "t.xlsx", "t.parquet"):
        with pytest.raises(InputError, match="100 times its size"):
            read_table(tmp_path / name)
    ordinary = lines("a,b", *(f"{n},{n % 7}" for n in range(50_000)))
    assert len(read(gzip.compress(ordinary.encode())).frame) == 50_000


def test_late_irregular_rows_lose_and_repeat_nothing(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 256)
    monkeypatch.setattr(source, "_CHUNK_ROWS", 50)
    rows = [f"{n},a,{n}" + "\n" * (n % 7 == 0) for n in range(400)]
    rows[300], rows[350], rows[351] = '300,"two\nlines",x', "350,a", "351,a"
    frame = read(lines("n,text,late", *rows)).frame
    assert list(frame.n) == list(range(400))
    assert list(frame.late[[0, 300]]) == ["0", "x"]
    assert frame.late.isna().sum() == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("1,0,2.5\n0,1,3.5\n", "no header"),
        ("a,b,a \n1,2,3\n", "2 columns are named 'a'"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 .* has 3 cells"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "Line 4 .* fewer cells"),
        ('a,b\n1,x\n2,"y\n3,z\n4,"w"\n', "Line 3 .* quote"),
        ('a,b\n1,x\n2,"y\n3,z\n', "Line 3 .* quote"),
        (gzip.compress(CLEAN.encode())[:-20], "Cannot read"),
        (b"PAR1 cut short", "Cannot read"),
        (b"PK\x03\x04 cut short", "Excel"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a CSV|not text"),
        ("a,b\n1,é\n".encode() + b"1,x\n" * 200_000 + b"2,\xe9\n", "mixes text encodings"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_broken_file_gets_one_line_that_names_the_cause(read, content, message):
    with pytest.raises(InputError, match=message) as error:
        read(content)
    assert "\n" not in str(error.value)


def test_a_mistyped_path_is_offered_the_nearest_file(read, tmp_path):
    read(CLEAN)
    with pytest.raises(InputError, match=r"Did you mean .*table\.csv"):
        read_table(tmp_path / "tabel.csv")
    with pytest.raises(InputError, match="is a folder"):
        read_table(tmp_path)


def test_limits_are_enforced(read, monkeypatch):
    with pytest.raises(InputError, match="limit is 5,000"):
        read(lines(*[",".join(f"{c}{n}" for n in range(limits.MAX_COLUMNS + 1)) for c in "ab"]))
    monkeypatch.setattr(limits, "MAX_CELLS", 20)
    for attempt in (lambda: read(CLEAN), lambda: read_table(EXPECTED)):
        with pytest.raises(InputError, match="more than 4 rows"):
            attempt()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    numbers=st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=8),
    dialect=st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (",", ",")]),
    label=st.text('ab,;"|é', max_size=6),
    index=st.booleans(),
)
def test_what_pandas_writes_is_read_back_exactly(numbers, dialect, label, index):
    frame = pd.DataFrame({"x": [0.5, *numbers], "label": f"a{label}"})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        frame.to_csv(path, sep=dialect[0], decimal=dialect[1], index=index)
        assert_frame_equal(read_table(path).frame, frame, check_exact=True)
