"""What `shellgames doctor` checks. Each check gives findings, or raises `OperatorError`."""
