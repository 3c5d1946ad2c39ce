"""What a release has made public stays, and only grows."""

import importlib
import pickle
from pathlib import Path

import pytest

import kops
from command_line import kops_command
from public_api import COMMAND, is_kept, lines_of, module_names, read_listing

LISTINGS = sorted(Path(__file__).with_name("api").glob("*.txt"))
WITHOUT_A_FRAMEWORK = ("kops", "kops.compat", "kops.sparse", COMMAND)

LAYOUT_PICKLED_BY_1_0 = (
    b"ckops.sparse._layout\n_restore\n(c_codecs\nencode\n(V\xa4\nVlatin1\ntR(I2\nI3\ntI16\ntR."
)


def case(section, *values, prefix=""):
    marks = [] if section in WITHOUT_A_FRAMEWORK else [pytest.mark.check]
    return pytest.param(section, *values, id=prefix + section, marks=marks)


@pytest.mark.parametrize(
    ("section", "promised"),
    [
        case(section, lines, prefix=f"{path.stem}: ")
        for path in LISTINGS
        for section, lines in read_listing(path).items()
    ],
)
def test_release_is_kept(section, promised):
    lines = lines_of(section)
    assert [line for line in promised if not is_kept(line, lines)] == []


def test_the_first_listing_is_there():
    assert "add(x, y, *, out=None)" in read_listing(LISTINGS[0])["kops"]


@pytest.mark.parametrize("name", [case(name) for name in module_names()])
def test_module_says_what_is_public(name):
    module = importlib.import_module(name)
    assert [each for each in module.__all__ if not hasattr(module, each)] == []


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        ("f(a, b=1, *, c=None, **rest)", True),
        ("f(a, b=1, d=2, *, e=3, c=None, **others)", True),
        ("g(a, b=1, *, c=None, **rest)", False),
        ("f(x, b=1, *, c=None, **rest)", False),
        ("f(a, b=2, *, c=None, **rest)", False),
        ("f(a, d=2, b=1, *, c=None, **rest)", False),
        ("f(a, *, b=1, c=None, **rest)", False),
        ("f(a, /, b=1, *, c=None, **rest)", False),
        ("f(a, b=1, *, c=None, d, **rest)", False),
        ("f(a, b=1, *, c=None)", False),
    ],
)
def test_only_optional_arguments_may_be_added(new, is_compatible):
    assert is_kept("f(a, b=1, *, c=None, **rest)", [new]) == is_compatible


def test_classes_go_by_their_public_names():
    for module in (kops, kops.sparse):
        exported = (getattr(module, name) for name in module.__all__)
        assert {kind.__module__ for kind in exported if isinstance(kind, type)} == {module.__name__}


def test_report_can_be_pickled_but_not_unpacked():
    report = kops.explain(kops.softmax, [1.0, 2.0])
    assert pickle.loads(pickle.dumps(report)) == report
    with pytest.raises(TypeError):
        iter(report)


def test_layout_pickled_by_the_first_release_loads():
    assert pickle.loads(LAYOUT_PICKLED_BY_1_0) == kops.sparse.Layout([[1, 0, 1], [0, 0, 1]], 16)


def test_flags_cannot_be_abbreviated():
    assert "--js" in kops_command("cache", "list", "--js", status=2).stderr
