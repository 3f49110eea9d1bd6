"""Takes a snapshot of the working directory before each change that a run makes to the disk.

A snapshot equals the state after a kill at that point, since a killed process runs no cleanup
and its locks are released. At the change numbered KILL_AT, the process is killed.

Usage: kill_process.py SNAPSHOT_DIRECTORY KILL_AT
"""

import os
import shutil
import signal
import sys
from pathlib import Path

from outlier_pipeline.cli.main import main

WRITE_EVENTS = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.chmod"}
snapshot_directory, kill_at = Path(sys.argv[1]), int(sys.argv[2])
change_count, is_copying = 0, False


def take_snapshot(event, arguments):
    global change_count, is_copying
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if (is_write or event in WRITE_EVENTS) and not is_copying:
        change_count += 1
        if change_count == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)
        is_copying = True
        shutil.copytree(".", snapshot_directory / f"{change_count:04}")
        is_copying = False


sys.dont_write_bytecode = True
sys.addaudithook(take_snapshot)
sys.exit(main(["spec.yaml", "--quiet"]))
