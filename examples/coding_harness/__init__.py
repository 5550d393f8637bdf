"""A coding agent: it edits a workspace until the tests pass. See README.md."""
