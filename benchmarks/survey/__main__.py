import argparse
from pathlib import Path

from benchmarks.survey.sweep import Store, run_scripts, sweep

LIBRARIES = ["torch.optim", "optax", "optax.contrib", "pytorch_optimizer", "torch_optimizer"]
LIBRARIES += ["keras.optimizers", "mlx.optimizers"]

parser = argparse.ArgumentParser(prog="python -m benchmarks.survey")
add = parser.add_argument
add("targets", nargs="*", default=LIBRARIES, help="modules, or single optimizers")
add("--store", type=Path, required=True, help="a folder for the results; those in it are not rerun")
add("--check", action="append", help="a check or a set, in place of core; repeatable")
add("--profile", default="default")
add("--jobs", type=int, default=2)
add("--markdown", type=Path, help="write all that is stored as a page, with a folder beside it")
add("--no-checks", action="store_true", help="check nothing more")
add("--no-scripts", action="store_true", help="run no more scripts")
arguments = parser.parse_args()

store = Store(arguments.store)
if not arguments.no_checks:
    sweep(arguments.targets, arguments.check or ["core"], store, arguments.profile, arguments.jobs)
if not arguments.no_scripts:
    run_scripts(store, arguments.jobs)
if arguments.markdown:
    from benchmarks.survey.page import write_page

    write_page(store.results(), arguments.markdown)
