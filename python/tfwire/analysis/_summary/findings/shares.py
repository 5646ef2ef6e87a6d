"""The shares of a step from which a cause is told. The vaguer it is, the more it takes."""

# Code that has a name, and that keeps the devices idle.
NAMED = 0.1
# What every program has a little of, such as copies and waits.
COMMON = 0.15
# Work of the devices, which may well be meant.
WORK = 0.2
# What has no name.
VAGUE = 0.25
# What may be no loss at all.
DOUBTFUL = 0.4
