import subprocess
import sys

import pytest

from ssetape.store import Store
from tests.support import CUT, WEATHER, sample


@pytest.mark.parametrize("command", ["list", "stats"])
def test_a_listing_does_not_load_the_dialects(command):
    with Store(create=True) as store:
        store.add([sample(WEATHER), sample(CUT)])
    program = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from ssetape.cli import main; main()"
    loaded = subprocess.check_output([sys.executable, "-c", program, command]).split()
    assert b"ssetape.store.queries" in loaded
    assert b"ssetape.dialects" not in loaded
