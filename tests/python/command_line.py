"""Runs the `kops` command in a process of its own."""

import os
import subprocess
import sys

COMMAND = (sys.executable, "-m", "kops")


def kops_command(*arguments, status=0, **variables):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done
