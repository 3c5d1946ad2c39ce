"""Today's header and library against the baseline of each release."""

import platform
import re
import shutil

import abi
import pytest
import release
from release import BASELINES, HEADER, Client

needs_x86 = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="the keys name an instruction set of x86-64"
)


@pytest.fixture(scope="module", params=BASELINES, ids=lambda path: path.name)
def baseline(request):
    return request.param


@pytest.fixture(scope="module")
def client(baseline, tmp_path_factory):
    return Client(baseline, baseline / "include", tmp_path_factory.mktemp("client"))


def stored_lines(baseline, name):
    lines = (baseline / f"{name}.txt").read_text().splitlines()
    assert lines
    return lines


def header_of(baseline):
    return (baseline / "include/kops/kops.h").read_text()


def test_the_abi_has_only_grown(baseline, tmp_path):
    today = abi.describe(HEADER.read_text(), tmp_path)
    report = abi.differences((baseline / "abi.xml").read_text(), today, tmp_path)
    assert not report, report


def test_the_stored_header_is_that_of_the_stored_abi(baseline, tmp_path):
    stored = (baseline / "abi.xml").read_text()
    described = abi.describe(header_of(baseline), tmp_path)
    report = abi.differences(stored, described, tmp_path, allow_additions=False)
    assert not report, report
    assert re.findall(r"path='([^']*)'", stored) == ["probe.c"]


def test_macros_stay_and_limits_never_fall(baseline):
    today = abi.macros_of(HEADER.read_text())
    for name, value in abi.macros_of(header_of(baseline)).items():
        assert name in today
        if name.startswith("KOPS_MAX_"):
            assert today[name] >= value, name


def test_every_export_stays(baseline):
    assert set(stored_lines(baseline, "exports")) - set(release.exports()) == set()


def test_the_library_exports_just_what_the_header_declares():
    names = {symbol.partition("@")[0] for symbol in release.exports()[1:]}
    versions = {name for name in names if re.fullmatch(r"KOPS_[\d.]+", name)}
    assert names - versions == set(abi.functions_of(HEADER.read_text()))


def test_the_clients_use_every_name_of_the_header(baseline):
    earlier = BASELINES[: BASELINES.index(baseline) + 1]
    used = set(re.findall(r"\w+", "".join((path / "client.c").read_text() for path in earlier)))
    used |= {"KOPS_OK", "struct_size", "value", "is_set"}  # through client.h, or by position
    header = header_of(baseline)
    declared = re.findall(r"^(?:  \w.*|\}) (\w+);$", header, re.MULTILINE)
    constants = re.findall(r"^  (KOPS_\w+) = ", header, re.MULTILINE)
    assert {"kops_exec", "stream"} <= set(declared)
    assert {*abi.functions_of(header), *declared, *constants} - used == set()


def test_an_old_program_runs(client, tmp_path):
    client.use_everything(tmp_path)


def test_an_old_program_builds_against_the_new_header(baseline, tmp_path):
    Client(baseline, HEADER.parents[1], tmp_path).use_everything(tmp_path)


@needs_x86
def test_every_entry_of_an_old_cache_is_a_hit(baseline, client, tmp_path):
    cache = shutil.copytree(baseline / "cache", tmp_path / "cache")

    def hits(choices):
        return {call: choice for call, choice in enumerate(choices) if choice.startswith("cached ")}

    expected = hits(stored_lines(baseline, "choices"))
    assert hits(client.on_reference_machine(cache, "cached")[0]) == expected
    entries = sorted(cache.iterdir())
    assert entries
    for entry in entries:
        entry.unlink()
        fewer = hits(client.on_reference_machine(cache, "cached")[0])
        assert len(fewer) < len(expected), f"no call reads {entry.name}"
        expected = fewer


@needs_x86
def test_keys_keep_their_spelling(baseline, client, tmp_path):
    """Also for the operations that have one candidate on a CPU, and so no entry there."""
    _, keys = client.on_reference_machine(tmp_path, "off")
    assert keys == stored_lines(baseline, "keys")


def test_kernels_keep_their_names(baseline):
    assert set(stored_lines(baseline, "kernels")) - set(release.kernels()) == set()
