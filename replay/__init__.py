"""Replay: matching a request to a recording, planning its writes and faults, and playing them."""
