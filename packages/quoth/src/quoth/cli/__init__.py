"""The `quoth` command: one module per subcommand."""
