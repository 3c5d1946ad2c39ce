"""Each command in the docs runs, is checked as far as it can be, or has a reason here."""

import importlib
import re
import shlex
import shutil
import sys

import pytest

from cases import case
from samples import ROOT, runnable

# By the words that a command begins with.
NOT_RUN = {
    "cargo": "builds; tests/rust does the same",
    "cc": "builds; test_compiled.py does the same",
    "cmake": "builds; tests/install does the same",
    "export": "sets a variable for a build",
    "julia": "installs Kops.jl; scripts/check-julia does the same",
    "pip install": "installs; tests/install does the same",
    "tar": "unpacks on a GPU host",
    "kops-pack/run": "runs on a GPU host",
    "build": "runs what the line has built",
    "python train.py": "stands for the reader's program",
}
SMALL_TABLE = "op,dtype,m,n,k\nmatmul,f32,64,64,64\n"


def lines_of(sample):
    lines = (re.sub(r"(^|\s+)#.*", "", x) for x in sample.code.replace("\\\n", "").splitlines())
    return [line for line in lines if line]


def commands_of(line):
    """Each as its words, without the variables that it sets."""
    return [shlex.split(re.sub(r"^(\w+=('.*?'|\S*) +)+", "", x)) for x in line.split(" && ")]


def check_make(arguments):
    rules = "".join(path.read_text() for path in [ROOT / "Makefile", *ROOT.glob("make/*.mk")])
    targets = {word for word in arguments if "=" not in word and not word.startswith("-")}
    assert targets <= set(re.findall(r"(?m)^([\w-]+):", rules))


def check_bench(name, arguments):
    """A real run takes minutes, and tests/bench makes short ones."""
    module = importlib.import_module("bench.__main__" if name == "bench" else name)
    parsed = module.make_parser().parse_intermixed_args(arguments) if arguments else None
    if name == "bench" and parsed:
        module.match_suites(parsed.suites)


def check(words):
    match words:
        case ["make", *arguments]:
            check_make(arguments)
        case ["python", "-m", name, *arguments] if name.partition(".")[0] == "bench":
            check_bench(name, arguments)
        case ["python", script, *_] | [script, *_] if (ROOT / script).is_file():
            pass
        case _:
            command = " ".join(words)
            has_reason = any(re.match(rf"{re.escape(x)}($|[ /])", command) for x in NOT_RUN)
            assert has_reason, f"{command}: expected a test of it, or a reason in NOT_RUN"


@pytest.fixture
def run_line(run, tmp_path):
    """Beside the files that the docs speak of."""
    (tmp_path / "shapes.csv").write_text(SMALL_TABLE)
    for node in ("node1", "node2"):
        (tmp_path / node / "kops").mkdir(parents=True)

    def run_in_shell(line):
        if "| jq " in line and not shutil.which("jq"):
            pytest.skip("jq is not installed")
        define = f'kops() {{ {shlex.quote(sys.executable)} -m kops "$@"; }}'
        quick = line.replace("kops bench", "kops bench --quick")
        return run("bash", "-o", "pipefail", "-c", f"{define}; {quick}")

    return run_in_shell


@pytest.mark.parametrize("sample", [case(each, each) for each in runnable("sh")])
def test_commands(run_line, sample):
    for line in lines_of(sample):
        commands = commands_of(line)
        if all(words[0] == "kops" for words in commands):
            assert run_line(line)
        else:
            for words in commands:
                check(words)


@pytest.mark.parametrize(
    "line", ["make tset", "python -m bench --fast", "python -m bench atention", "scripts/no", "ccx"]
)
def test_stale_command_is_noticed(line):
    with pytest.raises((AssertionError, SystemExit, ValueError)):
        check(line.split())


@pytest.mark.parametrize("sample", [case(each, each) for each in runnable("csv")])
def test_table_of_shapes(run_line, tmp_path, sample):
    (tmp_path / "shapes.csv").write_text(sample.code)
    assert run_line("kops tune --dry-run shapes.csv")
