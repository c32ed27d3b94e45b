"""Runs a job on the CPU, and repeats each kind of launch on the stand-in card of shared/study/no_card.

That card takes the real launcher's calls and runs the real PTX. Prints, as JSON, how far each kernel's results are
from the CPU's.
"""

import importlib
import json
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np
import torch

import plenoprop
import plenoprop_kernels
from plenoprop.pipeline import devices
from plenoprop_kernels.backends import cuda, self_test
from plenoprop_kernels.backends.cpu import Cpu

# The stand-in card looks for the CUDA backend at plenoprop_kernels.cuda.driver.
sys.modules["plenoprop_kernels.cuda"] = plenoprop_kernels.cuda = SimpleNamespace(driver=cuda)
sys.modules["plenoprop_kernels.cuda.driver"] = cuda
mockcard = importlib.import_module("mockcard")
mockcard.TS[torch.int16] = "<i2"  # its table of types has no grey pictures'

SHADOWED_CALLS = (1, 20)  # of each kind: the first, and one that finds some training done
METHODS = ("each", "find_depths", "render", "forward_backward", "total_variation_step", "rmsprop_step")
LARGEST = 7e7  # stands for an infinity of either sign, so that sums stay finite
launched = []
differences = {}
calls = Counter()


class Card(mockcard.Card):
    def launch(self, entry, threads, *arguments, **swapped):
        launched.append(swapped.get("item", entry).__name__)
        super().launch(entry, threads, *arguments, **swapped)


def copied(value, arrays):
    """With a new tensor for each array. `arrays` gets the array, its copy, and what they held."""
    if isinstance(value, np.ndarray | torch.Tensor):
        array = np.asarray(value)
        copy = torch.from_numpy(array.copy())
        arrays.append((array, copy, array.copy()))
        return copy
    if hasattr(value, "_fields"):
        return type(value)(*(copied(part, arrays) for part in value))
    return value


@np.errstate(invalid="ignore")  # columns that nothing has written may hold any bits
def difference(expected, actual, before):
    """As a share of what the CPU changed."""
    expected, actual, before = (
        np.nan_to_num(np.asarray(array, float), nan=-7).clip(-LARGEST, LARGEST) for array in (expected, actual, before)
    )
    return np.abs(actual - expected).sum() / max(np.abs(expected - before).sum(), 1e-9)


def shadowed(name):
    def method(self, *arguments):
        variant = arguments[0] if name == "each" else int(arguments[0].rule)  # the item, or the grid's rule
        kind = (name, variant)
        calls[kind] += 1
        if calls[kind] not in SHADOWED_CALLS:
            return getattr(cpu, name)(*arguments)
        arrays = []
        launched.clear()
        getattr(card, name)(*(copied(argument, arrays) for argument in arguments))
        getattr(cpu, name)(*arguments)
        worst = max(difference(*versions) for versions in arrays)
        differences.update({kernel: max(worst, differences.get(kernel, 0)) for kernel in launched})

    return method


card = Card()
cpu = Cpu(threads=1)  # threads race on gradients
self_test.compare(card, cpu)
Shadowed = type("Shadowed", (Cpu,), {name: shadowed(name) for name in METHODS})
devices.open_device = lambda name: Shadowed()
plenoprop.reconstruct(sys.argv[1], sys.argv[2], plenoprop.Settings(quality="draft", seconds=2, triangles=1000))
print(json.dumps(differences))
