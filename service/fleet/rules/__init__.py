"""The fleet's core: every decision about devices and rollouts, and no I/O.

State, an event and the time go in; the new state and the actions to carry out come back. The
modules around this package load the state, call it, and store what it returns.

- `attempts`: one offer to one device, and the table of how it moves.
- `partitions`: what the service believes about a partition, and how each event changes that.
- `goals`: which version a partition should run, given its pin and all the rollouts.
- `routes`: whether a goal can be met, and with which release and patch.
- `polls`: what a poll leads to.
- `tally`: where a rollout's devices stand.
- `phases` and `guards`: a rollout's states, and what moves it.
- `scope`: the products and partitions that a rollout may be signed for.

Durations are measured in uptime, which stands still while the service is down and ignores changes
to the wall clock. The wall clock is used only for maintenance windows and for display.
"""
