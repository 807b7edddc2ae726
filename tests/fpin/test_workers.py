import subprocess
import sys

import pytest

from support import PROJECT

LEAVING = """
import time
from fpin.engines.workers import worker_pool

for _ in range(3):
    with worker_pool(2) as pool:
        first, *others = [pool.schedule(int), *(pool.schedule({job}) for _ in range(40))]
        first.result()
        time.sleep(0.05)
"""


@pytest.mark.parametrize("job", ["time.sleep, [3600]", "bytes, [20_000_000]"])
def test_leaving_a_pool_ends_workers_that_are_at_work_or_sending_results(job):
    command = [sys.executable, "-c", LEAVING.format(job=job)]
    subprocess.run(command, cwd=PROJECT, check=True, timeout=60)
