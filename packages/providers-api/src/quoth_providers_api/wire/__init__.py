"""The wire formats: pure functions between Quoth's vocabulary and each API's JSON."""
