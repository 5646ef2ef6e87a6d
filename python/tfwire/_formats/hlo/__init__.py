"""XLA's compiled programs, which a profile carries: their costs, their memory and their text."""
