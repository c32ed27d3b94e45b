"""Runs a job on the CPU, and repeats each kind of launch on the stand-in card of shared/study/no_card.

That card takes the real launcher's calls and runs the real PTX. Prints, as JSON, how far each kernel's results are
from the CPU's.
"""

import json
import sys
from collections import Counter

import mockcard
import numpy as np
import torch

import plenoprop
from plenoprop.pipeline import devices
from plenoprop_kernels.backends import self_test
from plenoprop_kernels.backends.cpu import Cpu

SHADOWED_CALLS = (1, 20)  # of each kind: the first, and one that finds some training done
METHODS = ("each", "find_depths", "render", "forward_backward", "total_variation_step", "rmsprop_step")
launched, differences, calls = [], {}, Counter()


class Card(mockcard.Card):
    def launch(self, entry, threads, *arguments, **swapped):
        launched.append(swapped.get("item", entry).__name__)
        super().launch(entry, threads, *arguments, **swapped)


def copied(value, pairs):
    """With a new tensor for each array. `pairs` gets the array, its copy, and what they held."""
    if isinstance(value, np.ndarray | torch.Tensor):
        array = np.asarray(value)
        pairs.append((array, copy := torch.from_numpy(array.copy()), array.copy()))
        return copy
    return type(value)(*(copied(part, pairs) for part in value)) if hasattr(value, "_fields") else value


def difference(wanted, found, before):
    """As a share of what the CPU changed."""
    wanted, found, before = (
        np.nan_to_num(np.asarray(array, float), nan=-7, posinf=7e7) for array in (wanted, found, before)
    )
    return np.abs(found - wanted).sum() / max(np.abs(wanted - before).sum(), 1e-9)


def shadowed(name):
    def method(self, *arguments):
        kind = name, arguments[0] if name == "each" else int(arguments[0].rule)
        calls[kind] += 1
        if calls[kind] not in SHADOWED_CALLS:
            return getattr(cpu, name)(*arguments)
        pairs = []
        launched.clear()
        getattr(card, name)(*(copied(argument, pairs) for argument in arguments))
        getattr(cpu, name)(*arguments)
        worst = max(difference(*pair) for pair in pairs)
        differences.update({kernel: max(worst, differences.get(kernel, 0)) for kernel in launched})

    return method


card = Card()
cpu = Cpu(threads=1)  # threads race on gradients
self_test.compare(card, cpu)
Shadowed = type("Shadowed", (Cpu,), {name: shadowed(name) for name in METHODS})
devices.open_device = lambda name: Shadowed()
plenoprop.reconstruct(sys.argv[1], sys.argv[2], plenoprop.Settings(quality="draft", seconds=2, triangles=1000))
print(json.dumps(differences))
