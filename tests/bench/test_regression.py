"""The regression check, on made-up results."""

import json

import pytest

from bench import regression, suites

GPU = "NVIDIA H200"


def results(device=GPU, tuning="on"):
    def row(case):
        outcome = {"kops": {"failure": None}, "rate": {"share_of_peak": 0.5}}
        return {"name": case.name(), "dtype": case.precision(), **outcome}

    by_suite = {
        suite: {"cases": [row(case) for case in suites.load(suite, "cuda", None)]}
        for suite in regression.SUITES
    }
    return {"device": device, "tuning": tuning, "suites": by_suite}


def first_int8_case(run):
    return run["suites"]["matmul_int8"]["cases"][0]


@pytest.fixture
def figures(tmp_path):
    return tmp_path / "figures.json"


@pytest.fixture
def check(tmp_path, figures, monkeypatch, capsys):
    """Returns the exit status and the output. The figures start as those of `results()`."""

    def call(run, *arguments):
        path = tmp_path / "results.json"
        path.write_text(json.dumps(run))
        files = ["--results", str(path), "--figures", str(figures)]
        monkeypatch.setattr("sys.argv", ["regression", *files, *arguments])
        return regression.main(), "".join(capsys.readouterr())

    assert call(results(), "--update")[0] == 0
    return call


@pytest.mark.parametrize(
    ("share", "arguments", "status", "ending"),
    [
        (0.44, [], 0, "-12.0%"),
        (0.41, [], 1, "-18.0%  SLOWER"),
        (0.41, ["--tolerance", "0.2"], 0, "-18.0%"),
        (0.6, [], 0, "+20.0%  faster"),
    ],
)
def test_only_a_loss_beyond_the_tolerance_fails(check, share, arguments, status, ending):
    run = results()
    first_int8_case(run)["rate"]["share_of_peak"] = share
    got, output = check(run, *arguments)
    assert got == status
    (line,) = (line for line in output.splitlines() if line.startswith("int8 512x512x512"))
    assert line.endswith(ending)
    assert f"{70 - status} of 70 shapes pass" in output


@pytest.mark.parametrize("change", [{"kops": {"failure": "wrong"}}, {"rate": None}, {"name": "x"}])
def test_a_wrong_or_missing_shape_fails_and_is_never_stored(check, figures, change):
    run, before = results(), figures.read_text()
    first_int8_case(run).update(change)
    status, output = check(run)
    assert status == 1
    assert "wrong or not measured" in output
    status, output = check(run, "--update")
    assert status == 2
    assert "int8 512x512x512" in output
    assert figures.read_text() == before


def test_an_update_keeps_other_gpus(check, figures):
    assert check(results("NVIDIA L4"), "--update")[0] == 0
    assert list(json.loads(figures.read_text())) == [GPU, "NVIDIA L4"]


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (results("NVIDIA L4"), "no figures for 'NVIDIA L4' (it has NVIDIA H200)"),
        (results("Nonesuch"), "peak rates of 'Nonesuch' are unknown"),
        (results(tuning="off"), "--tune off"),
        ({}, "expected the output of"),
    ],
)
def test_what_cannot_be_checked_says_why(check, run, message):
    status, output = check(run)
    assert status == 2
    assert message in output


def test_corrupt_figures_are_not_overwritten(check, figures):
    figures.write_text("{")
    status, output = check(results(), "--update")
    assert status == 2
    assert "cannot read" in output
    assert figures.read_text() == "{"
