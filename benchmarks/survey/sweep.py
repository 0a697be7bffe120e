"""Running the checks, and each failure's script. Every result is stored as soon as it is known."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from adaprops.base.files import write_json
from adaprops.project.gate import open_gate
from adaprops.project.settings import Settings
from adaprops.report.provenance import collect_provenance
from adaprops.workers.guard import guarded
from adaprops.workers.jobs import run_tasks
from tests.reproducers.plain import PlainPython

_SECONDS_FOR_A_STEP = 60


class Store:
    """A folder with a file for each optimizer and check. Delete one to have it run again."""

    def __init__(self, folder):
        self.folder = folder

    def path(self, optimizer, check):
        name = re.sub(r"[^\w.]", "-", optimizer)
        return self.folder / f"{name}.{check}.json"

    def answers(self, key, profile):
        """A failure with a script stands under any profile. A quick pass may not."""
        if not self.path(*key).exists():
            return False
        stored = json.loads(self.path(*key).read_bytes())
        if stored["verdict"] == "fail":
            return bool(stored["script"])
        return profile in ("quick", stored["profile"])

    def write(self, result):
        write_json(self.path(result["optimizer"], result["check"]), result)

    def results(self):
        return [json.loads(path.read_bytes()) for path in sorted(self.folder.glob("*.json"))]


def sweep(targets, checks, store, profile, jobs):
    given = Settings(checks=checks, profile=profile, baseline=False, scripts=True)
    with guarded(_SECONDS_FOR_A_STEP) as guard:
        gate = open_gate(targets, given, Settings(), guard=guard)
    tasks = [task for task in gate.plan.tasks if not store.answers(task.key, profile)]
    origin = collect_provenance(
        " ".join(target.partition(":")[0].partition(".")[0] for target in targets)
    )
    with closing(run_tasks(tasks, jobs, _SECONDS_FOR_A_STEP)) as done:
        for count, (task, result) in enumerate(done, 1):
            store.write(result.to_json() | {"profile": profile, "provenance": origin})
            words = [f"{count}/{len(tasks)}", *task.key, result.verdict, f"{result.seconds:.0f} s"]
            print(
                *words,
                *["no script"] * (result.verdict == "fail" and not result.script),
                flush=True,
            )


def run_scripts(store, jobs):
    """Each stored script that has not been run yet, where adaprops cannot be imported."""
    waiting = [result for result in store.results() if result["script"] and "ran" not in result]
    modules = sorted({result["optimizer"].partition(":")[0] for result in waiting})
    modules += ["torch._dynamo"] * any("import torch" in result["script"] for result in waiting)

    def work(_):
        with PlainPython(*modules) as plain:
            for result in shared:
                ran = plain.run(result["script"])
                store.write(result | {"ran": ran._asdict()})
                print(result["optimizer"], result["check"], "script:", ran.ending, flush=True)

    shared = iter(waiting)
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(work, range(min(jobs, len(waiting)))))
