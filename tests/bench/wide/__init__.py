"""Each feature through each interface, at one size and at ten times it."""
