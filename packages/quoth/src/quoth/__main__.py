"""`python -m quoth` is the `quoth` command."""

from .cli.main import main

raise SystemExit(main())
