import argparse
import os
import shlex
import sys
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_info

PARTS = {
    "adafull": ("per_step", "adafull"),
    "adadiag": ("per_step", "adadiag"),
    "fresh": ("fresh", "fresh"),
    "checks": ("product", "checks"),
    "library": ("library", "library"),
    "gate": ("library", "gate"),
    "plugin": ("product", "plugin"),
    "interfaces": ("interfaces", "interfaces"),
    "scaling": ("scaling", "scaling"),
    "contract-scaling": ("scaling", "contract_scaling"),
    "optimizers": ("interfaces", "many_optimizers"),
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also write the report here")
    parser.add_argument("--only", action="append", choices=PARTS, help="one part; repeatable")
    arguments = parser.parse_args()
    # Before any library loads.
    os.environ.update(
        dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
        XLA_FLAGS="--xla_cpu_multi_thread_eigen=false",
        JAX_PLATFORMS="cpu",
        JAX_ENABLE_X64="1",
    )
    from adaprops.base.files import write_text
    from adaprops.report.provenance import collect_provenance

    sections = []
    for part in arguments.only or PARTS:
        module, function = PARTS[part]
        sections.append(getattr(import_module(f"benchmarks.peers.{module}"), function)())
        print(sections[-1], flush=True)
    origin = collect_provenance(shlex.join(["python", "-m", "benchmarks.peers", *sys.argv[1:]]))
    versions = ", ".join(f"{name} {version}" for name, version in origin["versions"].items())
    hardware = "{processor}, {cores} cores, {system}".format(**origin["hardware"])
    heading = (
        f"# Speed\n\n- Command: `{origin['command']}`\n- Versions: {versions}\n"
        f"- Hardware: {hardware}\n- BLAS: {_blas()}\n\n"
        "Unless a section says otherwise: one thread, float64, wall-clock time, and the best of "
        "several rounds in which the contenders take turns. A ratio above 1× is in our favour.\n"
    )
    print(heading)
    if arguments.markdown:
        write_text(arguments.markdown, "\n".join([heading, *sections]))


def _blas():
    """NumPy's matrix products vary fourfold with the kernel, which OPENBLAS_CORETYPE can force."""
    kernels = (
        f"{pool['internal_api']} with its {pool.get('architecture', 'default')} kernel"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    )
    return ", ".join(dict.fromkeys(kernels)) or "unknown"


if __name__ == "__main__":
    main()
