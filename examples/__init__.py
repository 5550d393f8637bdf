"""Runnable examples. Start one with `python -m examples.NAME`; README.md lists them."""
