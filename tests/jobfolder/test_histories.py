import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not hasattr(os, "fork"), reason="kills need fork")
def test_random_histories_lose_nothing():
    script = Path(__file__).with_name("histories.py")
    done = subprocess.run([sys.executable, script, "25"], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    tally = json.loads(done.stdout)
    assert all(tally[kind] for kind in ("killed after the commit", "refused", "props checked", "user's files kept"))
