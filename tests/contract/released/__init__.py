"""Today's code against what the first release, commit ef04ad5, produced."""
