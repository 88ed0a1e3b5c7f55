"""Kill `shiftwatch run` at random moments, run it again, and check that no audit or alert is lost, damaged or doubled.

python -m benchmarks.crash [KILLS]

Most of a run is imports and model fitting, which write nothing. So every other kill is aimed at the span from the
first write to the store until the run's end.
"""

import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from shiftwatch.nightly.runner import Plan, run_job
from tests.nightly.crashes import check_recovered, check_whole, kill_run
from tests.nightly.shop import Shop, day, wait_until, webhook


def main(kills: int) -> None:
    draw, found = random.Random(0), Counter()
    with tempfile.TemporaryDirectory() as folder, webhook() as hook:
        shop = Shop(Path(folder))
        shop.night(1, shift=1.0)
        job = shop.job(tail=hook.notify)
        environment = os.environ | {"TMPDIR": folder}

        def until_writing(process):
            signs = (shop.output / ".state/unannounced.json", shop.output / "audits")
            wait_until(lambda: any(sign.exists() for sign in signs) or process.poll() is not None)

        def time_it(process):
            until_writing(process)
            marks.append(time.monotonic())
            process.wait()
            marks.append(time.monotonic())

        def at_random(process):
            aimed = found.total() % 2
            if aimed:
                until_writing(process)
            time.sleep(draw.uniform(0, marks[2] - marks[1 if aimed else 0]))

        marks = [time.monotonic()]
        kill_run(shop, time_it, environment)
        repeated = 0
        while found.total() < kills:
            shutil.rmtree(job.output, ignore_errors=True)
            hook.posts.clear()
            if not kill_run(shop, at_random, environment):
                continue
            check_whole(shop)
            found[
                "after the alert" if hook.posts else "stored, not yet sent" if shop.stored() else "not yet stored"
            ] += 1
            run_job(job, Plan(date=day(1)))
            check_recovered(shop, job, hook)
            repeated += len(hook.posts) > 1
    print(f"{kills} kills: {dict(found)}.")
    print(f"After each rerun there was one whole audit, and its alert had arrived; twice in {repeated} of them.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50)
