import os
import pty
import re
import signal
import subprocess

import numpy as np
import pytest

import kops
from backends import require
from command_line import COMMAND, kops_command
from kops._command import main
from kops._command.tensors import Memory

TABLE = """\
op,dtype,m,n,k,layout,rows,columns
matmul,f16,4096,96,80,nt,,
softmax,f16,,,,,24,512
"""
MEANING = ["matmul float16 m=4096 n=96 k=80 layout=nt", "softmax float16 rows=24 columns=512"]

EVERY_OPERATION = """\
op,dtype,m,n,k,layout,bias,activation
matmul,f32,192,256,128,nt
matmul,bf16,192,256,128,nn,yes,gelu
matmul,int8,192,256,128,nt
matmul,e4m3,192,256,128,nt
op,dtype,size
add,f16,65536
op,dtype,rows,columns
softmax,f32,64,4096
op,dtype,batch,heads,kv_heads,q_len,head_size,causal
attention,f16,2,4,2,256,64,yes
attention_backward,f16,2,4,2,256,64,yes
"""


@pytest.fixture
def tune(tmp_path, capsys, private_cache):
    """Runs the command in this process, since there are many forms: (status, stdout, stderr)."""

    def run(content, *options):
        path = tmp_path / "shapes.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        cache = str(tmp_path / "cache")
        status = main(["tune", str(path), "--device", "cpu", "--cache-dir", cache, *options])
        return status, *capsys.readouterr()

    yield run
    kops.set_cache_dir(private_cache)


FORMS = {
    "plain": TABLE,
    "semicolons": TABLE.replace(",", ";"),
    "tabs": TABLE.replace(",", "\t"),
    "bom and crlf": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "cr": TABLE.replace("\n", "\r").rstrip(),
    "utf-16": TABLE.replace(",", "\t").encode("utf-16"),
    "upper case": TABLE.upper(),
    "type names": TABLE.replace("f16", "Half", 1).replace("f16", "torch.float16"),
    "padded": TABLE.replace(",", " , ").replace("f16", "fp16"),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', TABLE).replace("4096", "4,096"),
    "floats": TABLE.replace("4096", "4096.0"),
    "blank and comment rows": TABLE.replace("\n", '\n\n,,,\n# a 5" disk, op,dtype\n'),
    "titles": (
        "Größen; for 2024, v2\n" + TABLE.replace("softmax", "Softmax shapes,,,\nsoftmax")
    ).encode("cp1252"),
    "pandas": ",op,dtype,m,n,k,layout\n0,matmul,f16,4096,96,80,nt\n"
    'Note;Op;Dtype;Cols;Rows\n"two\nlines";softmax;f16;512;24\n',
}


@pytest.mark.parametrize("form", FORMS)
def test_reads_the_table_as_people_save_it(tune, form, tmp_path):
    status, out, errors = tune(FORMS[form], "--dry-run")
    assert (status, errors) == (0, "")
    assert re.findall(r"\] (.*?): ", out) == MEANING
    assert not (tmp_path / "cache").exists()


def test_reports_every_fault_before_it_tunes(tune, tmp_path):
    status, out, errors = tune(
        "Shapes\n"
        "op,dtype,m,n,k,heads,kv_heads,q_len,head_size,casual\n"
        "matmul,f32,64,64,64\n"
        "matmul,flaot16,64,-1,1.5\n"
        "\n"
        "conv,f16,1,1,1\n"
        "matmul,f16,64,,1.000,8\n"
        "attention,int8,,,,8,3,16,64,,extra\n"
        "add,f16\n"
        "matmul;f16;1;1;1\n"
        "matmul,f16,9999999999,9999999999,1\n"
        'matmul,"f16,1,1,1\n'
        "matmul,f16,1,1,x\n"
        "#REF!,f16,1,1,1\n"
    )
    expected = [
        (2, 10, "did you mean causal?"),
        (4, 2, "did you mean float16?"),
        (4, 4, "got '-1'"),
        (4, 5, "got '1.5'"),
        (6, 1, "'conv' is unknown"),
        (7, 4, "n: matmul needs it"),
        (7, 5, "may mean 1 or 1000"),
        (7, 6, "heads: matmul takes only"),
        (8, 2, "not int8"),
        (8, 7, "a divisor of heads, 8, got 3"),
        (8, 11, "'extra' is under no heading"),
        (9, 1, "size: add needs it, and the header has no such column"),
        (10, 1, "use the header's delimiter"),
        (11, 1, "at most 2^58 elements"),
        (12, 2, "never closed"),
        (13, 5, "got 'x'"),
        (14, 1, "'#REF!' is unknown"),
    ]
    faults = re.findall(r"line (\d+), column (\d+): (.*)", errors)
    assert [(int(line), int(column)) for line, column, _ in faults] == [e[:2] for e in expected]
    for (*_, message), (*_, part) in zip(faults, expected, strict=True):
        assert part in message
    assert (status, out) == (2, "")
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "expected a header"),
        ("matmul,f16,1,1,1\n", "expected a header"),
        ("add,f16,8\nop,dtype,size\nadd,f16,8\n", "line 1, column 1: expected a header above"),
        ("op,dtype,size\n", "no rows"),
        ("op,dtype,size,Size\nadd,f16,8,9\n", "size is in the header twice"),
        (b"PK\x03\x04\0\0", "save the table as CSV"),
    ],
)
def test_refuses_what_is_no_table(tune, content, cause):
    status, _, errors = tune(content)
    assert status == 2
    assert cause in errors


def test_refuses_a_cache_that_it_cannot_write(tune, tmp_path):
    (tmp_path / "cache").write_text("mine")
    status, _, errors = tune(TABLE)
    assert status == 2
    assert "cannot write to the cache" in errors
    assert (tmp_path / "cache").read_text() == "mine"


def test_a_row_without_memory_stops_no_other(tune):
    status, out, _ = tune(f"op,dtype,m,n,k\nmatmul,f32,{2**28},64,{2**26}\nmatmul,f32,96,96,96\n")
    assert status == 1
    assert re.search(r"line 2: .*: failed \(.*allocate", out)
    assert out.endswith("1 failed, 1 tuned\n")


def test_a_missing_gpu_is_explained(tmp_path):
    (tmp_path / "t").write_text(TABLE)
    done = kops_command("tune", tmp_path / "t", "--device=cuda", status=2, CUDA_VISIBLE_DEVICES="")
    assert re.match(r"kops: cannot use cuda:0: .+; .+", done.stderr)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_inputs_are_normal_values(dtype):
    memory = Memory(None)
    x, y = memory.random((64, 256), dtype), memory.random((256, 64), dtype)
    sums = kops.matmul(x, y, out_dtype="float32").to_numpy() / 256**0.5
    assert abs(sums.mean()) < 0.1
    assert 0.75 < sums.std() < 1.1  # Cutting to fp8 shrinks them.


def origins(put):
    """Where the choices come from for the calls of a job that EVERY_OPERATION describes."""
    a, weight = put(np.ones((192, 128), "f4")), put(np.ones((256, 128), "f4"))
    x = put(np.ones(65536, "f2"))
    q, k = put(np.ones((2, 256, 4, 64), "f2")), put(np.ones((2, 256, 2, 64), "f2"))
    lse = put(np.ones((2, 4, 256), "f4"))
    reports = {
        "matmul float32": kops.explain(kops.matmul, a, weight.T),
        "add float16": kops.explain(kops.add, x, x),
        "softmax float32": kops.explain(kops.softmax, put(np.ones((64, 4096), "f4"))),
        "attention float16": kops.explain(kops.attention, q, k, k, causal=True),
        "attention_backward float16": kops.explain(
            kops.attention_backward, q, q, k, k, q, lse, causal=True
        ),
    }
    return {name: report.origin for name, report in reports.items()}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_job_finds_what_was_tuned(device, tmp_path, private_cache):
    table, cache = tmp_path / "shapes.csv", tmp_path / "cache"
    table.write_text(EVERY_OPERATION)
    out = kops_command("tune", table, "--device", device, "--cache-dir", cache).stdout
    outcomes = dict(re.findall(r"\] (\w+ \w+) .*: ([a-z ]+) \(", out))
    assert len(outcomes) == 8
    assert outcomes["attention_backward float16"] == outcomes["attention float16"] == "tuned"
    assert len(list(cache.iterdir())) == list(outcomes.values()).count("tuned")

    put = np.asarray if device == "cpu" else require("cupy").asarray
    kops.set_cache_dir(cache)
    try:
        found = origins(put)
    finally:
        kops.set_cache_dir(private_cache)
    if device == "cuda":
        del found["matmul float32"]  # A framework may have loaded another cuBLASLt here.
    for name, origin in found.items():
        assert (outcomes[name], origin) in (("tuned", "cached"), ("no choice", "default"))


def test_resumes_after_an_interruption_under_a_progress_bar(tmp_path):
    table, cache = tmp_path / "shapes.csv", tmp_path / "cache"
    rows = [f"matmul,f32,{m},96,96\n" for m in (96, 128, 192)]
    # The repeats fill the pipe, so the command cannot end before the signal comes.
    table.write_text("op,dtype,m,n,k\n" + rows[0] * 400 + rows[1] + rows[2])
    arguments = ("tune", table, "--device", "cpu", "--cache-dir", cache)
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, *arguments],
        stdout=subprocess.PIPE,
        stderr=terminal,
        bufsize=0,
        pipesize=4096,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        assert any(line.startswith(b"[1/402]") for line in process.stdout)
        process.send_signal(signal.SIGINT)
        shown = b""
        while b"resume" not in shown:
            shown += os.read(screen, 4096)
        process.communicate()
    os.close(screen)
    assert process.returncode == 130
    assert b"[....................] 0/402 0:00 matmul float32 m=96" in shown

    (entry,) = cache.iterdir()
    before = entry.stat()
    assert kops_command(*arguments).stdout.endswith("400 already tuned, 2 tuned\n")
    assert (entry.stat().st_ino, entry.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
