"""The viewer beside a recorder. In a process of its own, it cannot disturb the recorded times."""

import sys

from ssetape.viewer import Viewer

with Viewer(sys.argv[1]) as viewer:
    print(viewer.url, flush=True)
    sys.stdin.read()  # which ends when the recorder does, however that is
