"""Run a module, and print its seconds, peak gigabytes and CPU seconds.

This is a separate, small process because Linux includes a parent's peak memory in its child's.
"""

import os
import subprocess
import sys
import time

if __name__ == "__main__":
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    start_time = time.monotonic()
    command = [sys.executable, "-m", *sys.argv[1:]]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    print(time.monotonic() - start_time, usage.ru_maxrss / 1e6, usage.ru_utime + usage.ru_stime)
    sys.exit(bool(status))
