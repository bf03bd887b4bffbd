"""The router's way to a model: the only code that knows both generation and speculation."""
