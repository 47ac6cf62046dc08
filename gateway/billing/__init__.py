"""Credit: quotes, the account log and its ledger, and the balances that it publishes."""
