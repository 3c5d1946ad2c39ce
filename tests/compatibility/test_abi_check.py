"""The ABI check itself: it must catch each kind of break, and allow each kind of growth."""

import abi
import pytest
from release import BASELINES

HEADER = (BASELINES[0] / "include/kops/kops.h").read_text()
STORED = (BASELINES[0] / "abi.xml").read_text()

APPENDED_FIELD = ("} kops_exec;", "int64_t priority;\n} kops_exec;")
RETYPED_FIELD = ("  int32_t tune;", "  float tune;")

# Each is edits of the header, and a word that the report must have.
BREAKS = {
    "inserted field": ([("  void* stream;", "  int64_t first;\n  void* stream;")], "stream"),
    "removed last field": ([("  int64_t nan_if_hidden;", "")], "nan_if_hidden"),
    "renamed field": ([("  double softcap;", "  double cap;")], "softcap"),
    "retyped field": ([RETYPED_FIELD], "tune"),
    "retyped field in a struct that grows": ([RETYPED_FIELD, APPENDED_FIELD], "tune"),
    "growth without a size": (
        [("} kops_optional_f64;", "int extra; } kops_optional_f64;")],
        "extra",
    ),
    "changed constant": ([("KOPS_DRY_RUN = 4", "KOPS_DRY_RUN = 8")], "KOPS_DRY_RUN"),
    "renamed constant": ([("KOPS_TUNE_OFF = 3", "KOPS_TUNE_NEVER = 3")], "KOPS_TUNE_OFF"),
    "changed parameter": ([("threads(int64_t count", "threads(int32_t count")], "set_num_threads"),
    "added parameter": ([("kops_version(void)", "kops_version(int part)")], "kops_version"),
    "renamed function": ([("kops_add(", "kops_plus(")], "kops_add"),
}

GROWTH = {
    "appended field": [APPENDED_FIELD],
    "new constant": [("KOPS_DRY_RUN = 4", "KOPS_DRY_RUN = 4, KOPS_QUIET = 8")],
    "new enum": [("enum kops_origin {", "enum kops_mood { KOPS_CALM };\nenum kops_origin {")],
    "new function": [("enum kops_origin {", "KOPS_API void kops_rest(void);\nenum kops_origin {")],
}


def differences_after(edits, scratch):
    header = HEADER
    for old, new in edits:
        assert header.count(old) == 1, old
        header = header.replace(old, new)
    return abi.differences(STORED, abi.describe(header, scratch), scratch)


@pytest.mark.parametrize("kind", BREAKS)
def test_a_break_is_caught(kind, tmp_path):
    edits, word = BREAKS[kind]
    assert word in differences_after(edits, tmp_path)


@pytest.mark.parametrize("kind", GROWTH)
def test_growth_is_allowed(kind, tmp_path):
    assert differences_after(GROWTH[kind], tmp_path) == ""


def test_nothing_passes_without_debug_information(tmp_path):
    blind = abi.describe(HEADER, tmp_path, debug_flag="-g0")
    for old, new in [(STORED, blind), (blind, STORED)]:
        with pytest.raises(abi.NoDebugInformationError):
            abi.differences(old, new, tmp_path)
