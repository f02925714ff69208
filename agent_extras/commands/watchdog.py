"""A script that ends a job after gemloop has been killed. It is given the folder of tools.py, and the job's PID."""

import sys
import time
from types import SimpleNamespace
from typing import Any

if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    from tools import end_processes

    job: Any = SimpleNamespace(pid=int(sys.argv[2]), poll=lambda: 0, kill=lambda: None)  # only its session is known
    end_processes([job], force=False)
    time.sleep(1)
    end_processes([job], force=True)
