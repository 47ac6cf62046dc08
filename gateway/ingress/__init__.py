"""Where customers connect: authenticate, validate, limit, store."""
