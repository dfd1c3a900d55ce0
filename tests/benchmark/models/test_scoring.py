import csv
import signal
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import typer
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

from baselines.errors import InputError
from benchmark import save_model
from benchmark.cli.score import score
from benchmark.models.scoring import score_file
from benchmark.tables import delimited, source
from tests.support import COMMAND, needs_signals, wait_for


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 4096)
    monkeypatch.setattr(source, "_CHUNK_ROWS", 200)


@pytest.fixture
def run(tmp_path):
    def write_and_score(model, rows, out="out.csv", **dialect):
        rows.to_csv(tmp_path / "in.csv", index=False, **dialect)
        return score_file(model, tmp_path / "in.csv", tmp_path / out)

    return write_and_score


def cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def uplift(path, **options):
    return pd.read_csv(path, dtype=str, **options)["uplift"].map(float)


def test_the_input_is_kept_cell_for_cell(run, one_arm, customers, tmp_path):
    rows = customers.assign(
        ID=[f"{n:05}" for n in range(len(customers))],
        remark=np.resize(["a,b", 'say "hi"', "two\nlines", "NA", "", " 1.50 ", "-3"], 1200),
    ).iloc[:, ::-1]
    assert run(one_arm, rows).rows == len(rows)
    assert [row[:-1] for row in cells(tmp_path / "out.csv")] == cells(tmp_path / "in.csv")
    assert_array_equal(uplift(tmp_path / "out.csv"), one_arm.predict(customers))


def test_the_command_adds_a_column_per_arm_and_the_best(two_arms, customers, tmp_path):
    save_model(two_arms, tmp_path / "run" / "model")
    customers.to_parquet(tmp_path / "in.parquet")
    app = typer.Typer()
    app.command()(score)
    run, file, out = (str(tmp_path / name) for name in ("run", "in.parquet", "out.parquet"))
    result = CliRunner().invoke(app, [run, file, "--out", out])
    assert "Scored 1,200 rows" in result.stdout
    expected = customers.copy()
    expected[["uplift_mail", "uplift_=call"]] = two_arms.predict(customers)
    expected["best_arm"] = two_arms.best_arm(customers)
    assert_frame_equal(pd.read_parquet(out), expected, check_exact=True)


def test_parquet_is_written_as_csv(one_arm, customers, tmp_path):
    rows = customers.assign(tags=[["a"]] * len(customers), city=customers.city.astype("category"))
    rows.to_parquet(tmp_path / "in.parquet")
    score_file(one_arm, tmp_path / "in.parquet", tmp_path / "out.tsv.gz")
    assert_array_equal(uplift(tmp_path / "out.tsv.gz", sep="\t"), one_arm.predict(customers))


def test_a_european_file_gets_the_clean_files_scores(run, one_arm, customers, tmp_path):
    run(one_arm, customers, sep=";", decimal=",", date_format="%d.%m.%Y", encoding="cp1252")
    assert_array_equal(uplift(tmp_path / "out.csv"), one_arm.predict(customers))


def test_no_chunk_decides_a_type_or_a_date_order_alone(run, one_arm, customers, tmp_path):
    # The first chunks hold only digits in `zip`, no `Spend`, and no day past the 12th.
    late = (customers.joined.dt.day > 12) | (customers.zip == "N1")
    rows = pd.concat([customers[~late].assign(Spend=np.nan), customers[late]])
    run(one_arm, rows, date_format="%d/%m/%Y")
    assert_array_equal(uplift(tmp_path / "out.csv"), one_arm.predict(rows))


def test_formulas_stay_text_and_negative_numbers_stay_numbers(run, two_arms, customers, tmp_path):
    hostile = ["=1+1", "@SUM(A1)", "-2+3", "+A1", " =A1", "\t=A1"]
    harmless = ["-5", "-1.5e-3", "+7", "-$3.00", "-", "a=b", "x;=A1"]
    rows = customers[:13].assign(**{"=name": hostile + harmless})
    run(two_arms, rows)
    header, *body = cells(tmp_path / "out.csv")
    assert header[5] == "'=name"
    assert [row[5] for row in body] == [f"'{cell}" for cell in hostile] + harmless
    assert '"x;=A1"' in (tmp_path / "out.csv").read_text()
    assert "'=call" in {row[-1] for row in body}
    assert min(float(row[6]) for row in body) < 0


def test_a_late_error_names_its_row_and_leaves_the_old_output(run, one_arm, customers, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    rows = customers.astype({"Spend": object})
    rows.loc[1100, "Spend"] = "=lots"
    with pytest.raises(InputError, match="'=lots' in data row 1,101"):
        run(one_arm, rows)
    assert (tmp_path / "out.csv").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", "out.csv"}


def test_new_labels_are_counted(run, one_arm, customers):
    notes = run(one_arm, customers.assign(city=["Rome"] * 3 + ["OSLO"] * 1197)).notes
    assert len(notes) == 1
    assert "such as 'Rome', in 3 rows" in notes[0]


def test_one_arms_threshold_is_stated(run, one_arm, customers):
    priced = replace(one_arm, thresholds={one_arm.arms[0]: 0.25})
    assert run(priced, customers).notes[0].endswith("uplift is above 0.25.")


def test_a_header_alone_gives_a_header(run, one_arm, customers, tmp_path):
    assert run(one_arm, customers[:0]).rows == 0
    assert cells(tmp_path / "out.csv") == [[*customers, "uplift"]]


@pytest.mark.parametrize(
    ("out", "message"),
    [("in.csv", "input file"), ("link.csv", "input file"), (".", "folder"), ("a.xlsx", "End its")],
)
def test_an_unusable_output_is_refused(run, one_arm, customers, tmp_path, out, message):
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    with pytest.raises(InputError, match=message):
        run(one_arm, customers, out)
    assert cells(tmp_path / "in.csv")[0] == list(customers)


def test_an_existing_uplift_column_is_not_replaced(run, one_arm, customers):
    with pytest.raises(InputError, match="already has 'Uplift'"):
        run(one_arm, customers.assign(Uplift=1))


@needs_signals
@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_a_killed_command_leaves_nothing_for_long(one_arm, customers, tmp_path, how):
    save_model(one_arm, tmp_path / "model")
    pd.concat([customers] * 800).to_parquet(tmp_path / "in.parquet")
    customers.to_csv(tmp_path / "few.csv", index=False)
    out = tmp_path / "out"
    arguments = ["score", tmp_path / "model", tmp_path / "in.parquet", "--out", out / "a.csv"]
    with subprocess.Popen([*COMMAND, *arguments]) as process:
        wait_for(lambda: list(out.glob(".*a.csv")))
        process.send_signal(signal.SIGSTOP)
        score_file(one_arm, tmp_path / "few.csv", out / "b.csv")
        assert list(out.glob(".*a.csv")), "the file of a command that still runs is left alone"
        getattr(process, how)()
        process.send_signal(signal.SIGCONT)
    if how == "kill":
        assert list(out.glob(".*a.csv"))
        score_file(one_arm, tmp_path / "few.csv", out / "b.csv")
    assert [path.name for path in out.iterdir()] == ["b.csv"]


def test_labels_and_typed_numbers_reach_the_output_as_they_were(one_arm, customers, tmp_path):
    rows = customers.assign(Spend=1.234, note="1,5", town="Москва")
    rows.to_excel(tmp_path / "in.xlsx", index=False)
    rows.to_csv(tmp_path / "in.csv", index=False, encoding="utf-16-le")
    for name, encoding in (("in.xlsx", None), ("in.csv", "utf-16-le")):
        score_file(one_arm, tmp_path / name, tmp_path / "out.csv", encoding)
        assert cells(tmp_path / "out.csv")[1][:1] + cells(tmp_path / "out.csv")[1][5:7] == [
            "1.234",
            "1,5",
            "Москва",
        ]
        assert_array_equal(uplift(tmp_path / "out.csv"), one_arm.predict(rows))
