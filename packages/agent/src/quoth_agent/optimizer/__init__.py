"""Searches for a profile that scores better on a dataset. An agent never imports this."""
