"""Serving HTTP with full control of the bytes: shared by the proxy, the replayer and the viewer."""
