"""The picture of time against density."""

import json
from xml.etree import ElementTree

import pytest

from bench import plot


def results(failure=None):
    def outcome(name, seconds):
        return {"name": name, "seconds": seconds, "failure": failure}

    cases = [
        {
            "name": f"{density} of {block}",
            "block": block,
            "density": density,
            "kops": outcome("kops", density),
            "peers": [outcome("Flex/64", 4 * density), outcome("Flex/128", 3), outcome("dense", 2)],
        }
        for block in (16, 64)
        for density in (0.25, 1)
    ]
    return {"suites": {"density": {"cases": cases}}}


@pytest.fixture
def run_plot(tmp_path, monkeypatch):
    def run(text, name):
        source, picture = tmp_path / "results.json", tmp_path / name
        source.write_text(text)
        monkeypatch.setattr("sys.argv", ["plot", str(source), str(picture)])
        plot.main()
        return picture.read_text()

    return run


def test_flex_attention_counts_at_its_better_tile_for_each_density():
    assert plot.read_curves(results())[64] == {
        "kops": [(25, 0.25e6), (100, 1e6)],
        "FlexAttention, better tile": [(25, 1e6), (100, 3e6)],
        "dense": [(25, 2e6), (100, 2e6)],
    }


def test_the_picture_is_labelled_and_repeats(run_plot):
    picture = run_plot(json.dumps(results()), "a.svg")
    assert {"kops", "dense", "Block 16", "Block 64"} <= set(ElementTree.XML(picture).itertext())
    assert run_plot(json.dumps(results()), "b.svg") == picture


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        (json.dumps(results(failure="wrong")), "a.svg", "kops failed at 0.25 of 16"),
        ('{"suites": {}}', "a.svg", "no density suite"),
        ("[]", "a.svg", "no density suite"),
        ("", "a.svg", "results.json: Expecting value"),
        (json.dumps(results()), "results.json", "ends in .svg"),
        (json.dumps(results()), "nonesuch/a.svg", "no directory"),
    ],
)
def test_bad_input_is_refused(run_plot, capsys, tmp_path, text, name, message):
    with pytest.raises(SystemExit):
        run_plot(text, name)
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]
