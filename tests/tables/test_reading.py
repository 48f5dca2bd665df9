"""Files as people save them give the same table, or an error that names the cause."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import write

from mtlsim import ConfigError
from mtlsim.tables import reading
from mtlsim.tables.loading import frames_as_paths, load_table
from mtlsim.tables.spec import TableSpec

ROWS = [f"{['NA', 'Zürich', '10'][k % 3]},{k * 0.37:.2f},{'ab'[k % 2]},{['no', 'yes'][k % 4 == 0]}" for k in range(12)]
CLEAN = "\n".join(["site,dose,arm,outcome", *ROWS, ""])


def loaded(content, **options):
    write("data.csv", content)
    return load_table(TableSpec(**{"kind": "table", "path": "data.csv", "task": "site", "label": "outcome"} | options))


def test_a_clean_file_is_read_as_written():
    table = loaded(CLEAN.replace("0.74", "NA"))
    assert (table.names, table.classes) == (["10", "NA", "Zürich"], ["no", "yes"])
    assert table.task[:3].tolist() == [1, 2, 0]
    assert table.y[:5].tolist() == [1, -1, -1, -1, 1]
    assert table.rows["dose"][:4].tolist() == pytest.approx([0, 0.37, np.nan, 1.11], nan_ok=True)
    assert table.rows["arm"][:2].tolist() == ["a", "b"]


@pytest.mark.filterwarnings("ignore:data.csv")
@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n") + ";;;\r\n\r\n", {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace("ü", "u\u0308", 1).replace("NA,", "NA\xa0,", 1), {}),
        ("\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.splitlines()), {}),
        (CLEAN.replace(",", ", "), {}),
        (CLEAN.replace("\n", ",,\n"), {}),
        (CLEAN.replace("\n", "\n,,,\n\n", 2), {}),
        (CLEAN.replace("dose", '"dose"').replace("0.37", '"0.370"'), {}),
        (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
        (CLEAN + "10,1.5,a,\n", {}),
        ("".join(f"{k or ''},{line}\n" for k, line in enumerate(CLEAN.splitlines())), {}),
        ("".join(f"{k or 'id'},{line}\n" for k, line in enumerate(CLEAN.splitlines())), {"drop": "id"}),
    ],
)
def test_other_spellings_give_the_same_table(content, options):
    assert loaded(content, **options).digest == loaded(CLEAN).digest


def test_a_dataframe_gives_the_same_table_and_a_changed_value_another():
    frame = pd.read_csv(io.StringIO(CLEAN), keep_default_na=False).astype({"arm": "category"})
    with frames_as_paths(frame) as path:
        assert loaded("", path=path).digest == loaded(CLEAN).digest != loaded(CLEAN.replace("0.37", "0.38")).digest


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (CLEAN.replace(",", ";").replace(".", ","), {}, "row 2 has '0,00'. If that is a decimal comma"),
        (CLEAN, {"decimal": ","}, "row 2 has '0.00'"),
        (CLEAN.replace("0.74", "?"), {}, r"row 4 has '\?'.*`missing`"),
        (CLEAN.replace("0.74", "inf"), {}, "row 4 has 'inf'"),
        (CLEAN.replace(",a,", "%,a,").replace(",b,", "%,b,"), {}, "row 2 has '0.00%'"),
        ("Clinics in 2020\n" + CLEAN, {}, "title"),
        ("Clinics,,,\n" + CLEAN, {}, "title"),
        (CLEAN + "10,1.5", {}, "row 14, which starts '10', has fewer"),
        (CLEAN + "10,1,5,a,no", {}, "line 14"),
        (CLEAN.encode("cp1252"), {}, "not UTF-8"),
        (CLEAN.encode("utf-16"), {}, "not UTF-8"),
        (CLEAN, {"task": "sites"}, "no column 'sites'; did you mean 'site'"),
        (CLEAN, {"drop": "Arm"}, "did you mean 'arm'"),
        (CLEAN.replace("yes", "maybe", 1), {}, r"has 3: 'no' \(9 row\(s\)\), 'yes' \(2 row\(s\)\), 'maybe'"),
        (CLEAN.replace("yes", "no"), {}, "must hold two values, but has 1"),
        (CLEAN.replace("Zürich", "zürich", 1), {}, "differ only in case"),
        (CLEAN.replace("arm", "dose"), {}, "two columns named 'dose'"),
        (CLEAN, {"task": "dose"}, "names no tasks"),
        (CLEAN, {"drop": ["dose", "arm"]}, "no column of features"),
        (CLEAN, {"path": "absent.csv"}, "No such file"),
        ("", {}, "data.csv"),
    ],
)
def test_what_could_be_misread_is_refused(content, options, cause):
    with pytest.raises(ConfigError, match=cause):
        loaded(content, **options)


def test_a_table_past_a_limit_is_refused(monkeypatch):
    monkeypatch.setattr(reading, "MAX_ROWS", 11)
    with pytest.raises(ConfigError, match="more rows than the limit of 11"):
        loaded(CLEAN)


def test_later_rows_are_read_alike_whichever_reader_typed_them():
    content = CLEAN.replace("NA,", "01,").replace("Zürich", "02").replace(",a,", ",TRUE,").replace(",b,", ",FALSE,")
    table = loaded(content)
    assert table.names == ["01", "02", "10"]
    assert table.columns.transform(pd.read_csv("data.csv")).equals(table.rows)
