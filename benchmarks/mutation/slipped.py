"""The TARGET that the gate is given.

Importing it puts a slip in force, so the slip reaches any process in which the gate loads its
target, whether forked or spawned.
"""

import json
import os

from benchmarks.mutation.libraries import load
from benchmarks.mutation.slips import Slip, apply

_target, _slip = json.loads(os.environ["MUTATION_TRIAL"])
optimizer = load(_target)
if _slip:
    apply(Slip(**_slip))
