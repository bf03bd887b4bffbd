"""GNU bc. A number is a `Decimal`, whose exponent is its scale."""
