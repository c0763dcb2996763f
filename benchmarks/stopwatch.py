"""Run a command, then print its seconds and peak MiB as the last line of standard output.

A child's peak memory starts from its parent's, so this small process stands in between.
"""

import os
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
    seconds = time.perf_counter() - start
    print(f"\n{seconds} {usage.ru_maxrss / (2**20 if sys.platform == 'darwin' else 2**10)}")
    sys.exit(os.waitstatus_to_exitcode(status))
