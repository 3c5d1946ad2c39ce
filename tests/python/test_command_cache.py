import errno
import json
import os
import shutil
import time

import pytest

from command_line import kops_command
from kops._command.cache_files import publish, scan

DRAFT = ".0123456789abcdef.tmp"


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """Three entries that the library wrote."""
    place = tmp_path_factory.mktemp("tuned")
    rows = [f"matmul,{dtype},96,96,96\n" for dtype in ("f16", "f32", "f64")]
    (place / "shapes.csv").write_text("op,dtype,m,n,k\n" + "".join(rows))
    kops_command("tune", place / "shapes.csv", "--device", "cpu", "--cache-dir", place / "cache")
    return place / "cache"


@pytest.fixture
def cache(tuned, tmp_path):
    return shutil.copytree(tuned, tmp_path / "cache")


def command(cache, *arguments, status=0):
    return kops_command("cache", *arguments, status=status, KOPS_CACHE_DIR=str(cache))


def entry_of(cache, dtype):
    (path,) = [path for path in cache.iterdir() if f" a={dtype}/" in path.read_text()]
    return path


def aged(path, days):
    os.utime(path, (time.time() - days * 86400,) * 2)
    return path


def written(path, text):
    path.write_text(text)
    return path


def test_list_shows_what_the_library_wrote(cache):
    records = json.loads(command(cache, "list", "--json").stdout)
    assert {record["file"] for record in records} == set(map(str, cache.iterdir()))
    text = command(cache, "list", "--match", "A=F64").stdout
    assert [record["key"] in text for record in records] == [False, False, True]
    assert records[2]["choice"] in text
    assert command(cache / "absent", "list").stdout.startswith("0 entries in ")
    assert not (cache / "absent").exists()


def test_clear_deletes_nothing_but_entries(cache, tuned):
    entry = entry_of(cache, "f32")
    linked = entry_of(cache, "f16")
    linked.unlink()
    linked.symlink_to(tuned / linked.name)
    shutil.copy(entry, cache / "backup.kops")
    shutil.copytree(tuned, cache / "add-0000000000000001.kops")
    os.mkfifo(cache / "add-0000000000000002.kops")
    written(cache / "add-0000000000000003.kops", "my thesis")
    written(cache / "add-0000000000000004.kops", "kops-tuning-cache 2\nkey: add\nchoice: x\n")
    aged(written(cache / f"add-0000000000000005.kops{DRAFT}", "my notes"), 9)
    written(cache / (entry.name + DRAFT), entry.read_text())  # A writer is at work.
    before = set(cache.rglob("*"))

    assert f"would delete {entry.name}" in command(cache, "clear", "--dry-run").stdout
    assert set(cache.rglob("*")) == before
    assert "deleted 2 files" in command(cache, "clear").stdout
    assert before - set(cache.rglob("*")) == {entry, cache / entry_of(tuned, "f64").name}


def test_prune_deletes_debris_and_what_is_selected(cache):
    old, older, new = (entry_of(cache, dtype) for dtype in ("f16", "f32", "f64"))
    aged(old, 40)
    aged(older, 400)
    written(cache / "add-0000000000000001.kops", new.read_text()[:40])
    aged(written(cache / (new.name + DRAFT), ""), 2)

    command(cache, "prune")
    assert set(cache.iterdir()) == {old, older, new}
    command(cache, "prune", "--older-than", "30", "--match", "a=f16")
    assert set(cache.iterdir()) == {older, new}
    command(cache, "prune", "--older-than", "30")
    assert set(cache.iterdir()) == {new}


@pytest.mark.parametrize("option", ["--match=", "--cache-dir=", "--older-than=-1"])
def test_prune_refuses_an_option_that_would_select_too_much(cache, option):
    assert "expected" in command(cache, "prune", option, status=2).stderr
    assert len(list(cache.iterdir())) == 3


def test_merge_adds_entries_and_replaces_no_file(cache, tuned, tmp_path):
    own, foreign, missing = (entry_of(cache, dtype) for dtype in ("f16", "f32", "f64"))
    own_text = own.read_text().rpartition("choice: ")[0] + "choice: mine\n"
    own.write_text(own_text)
    foreign.write_text("my thesis")
    missing.unlink()
    source = shutil.copytree(tuned, tmp_path / "source")
    written(source / "README", "not an entry")
    aged(source / missing.name, 50)

    done = command(cache, "merge", source, status=1)
    assert "added 1 entry" in done.stdout
    assert f"{foreign} is no entry" in done.stderr
    assert {path: path.read_text() for path in cache.iterdir()} == {
        own: own_text,
        foreign: "my thesis",
        missing: (tuned / missing.name).read_text(),
    }
    assert missing.stat().st_mtime < time.time() - 49 * 86400
    assert "not a directory" in command(cache, "merge", tmp_path / "typo", status=2).stderr


def test_merge_needs_no_hard_links(tuned, tmp_path, monkeypatch):
    def link(*_):
        raise OSError(errno.EPERM, "no links here")

    monkeypatch.setattr(os, "link", link)
    entry = scan(tuned).entries[0]
    assert [publish(entry, tmp_path), publish(entry, tmp_path)] == [True, False]
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [entry.path.read_bytes()]
