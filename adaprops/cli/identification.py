"""The `adaprops identify` command."""

from argparse import Namespace
from contextlib import closing

from adaprops.backends.devices import configure_worker_devices
from adaprops.base.containment import contained
from adaprops.base.errors import OptimizerError, UnsupportedInputError
from adaprops.base.imports import Address
from adaprops.cli import terminal
from adaprops.measure.first_step import take_first_step
from adaprops.project.settings import read_settings
from adaprops.rules.comparison import describe_comparison
from adaprops.rules.description import describe_identification
from adaprops.rules.identification import identify_rule
from adaprops.targets import find_targets, load_target
from adaprops.targets.specs import load_factory
from adaprops.workers.guard import guarded
from adaprops.workers.worker import Worker, WorkerLost


def run_identify_command(arguments: Namespace) -> int:
    """Return 0 if the rule of every target is identified, and 1 otherwise."""
    timeout = read_settings().get_timeout(arguments.timeout)
    with guarded(timeout) as guard:
        found = find_targets(arguments.targets, guard=guard)
    addresses = [target.address for target in found.targets if target.address]
    is_pair = len(addresses) == 2 and not found.modules
    status = 0
    with closing(Worker(timeout)) as worker:
        for batch in [addresses] if is_pair else [[address] for address in addresses]:
            try:
                text, is_identified = worker.call(_identify_targets, batch)
            except WorkerLost as error:
                text, is_identified = f"{' and '.join(a.spec for a in batch)}: {error}", False
                worker.close()
            terminal.print_line(text)
            status |= not is_identified
    return status


def _identify_targets(addresses: list[Address]) -> tuple[str, bool]:
    configure_worker_devices([load_factory(address.spec, address.root) for address in addresses])
    sections, results = [], []
    with contained():
        for address in addresses:
            spec = load_target(address.spec, root=address.root).subject
            try:
                take_first_step(spec)
                results.append(identify_rule(spec))
                lines = describe_identification(results[-1])
            except (OptimizerError, UnsupportedInputError) as reason:
                lines = [f"not identified: {reason}"]
            sections.append(f"{address.spec}: " + "\n".join(lines))
        if len(results) == 2:
            sections.append("\n  ".join(["comparison:", *describe_comparison(*results)]))
    return "\n".join(sections), sum(result.is_exact for result in results) == len(addresses)
