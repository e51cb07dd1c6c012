"""The fleet's core: every decision about devices and rollouts, and no I/O.

Devices are never assigned to a rollout. The service keeps a few facts about each partition, its
*situation*: what it runs, what it ran before, and its pin. When the device polls, the rules compare
those facts with all the rollouts to find its *goals*, the versions that it should run, and look for
a *route* to the best one, which is a signed release and a patch. Offering that begins an *attempt*,
and the device's reports move the attempt on until it is confirmed, or fails.

A rollout moves in a separate loop. The worker counts its devices again and again, asking the same
rules about each group of partitions that are alike. From that *tally* the rollout advances, waits
or halts, and sets how many more devices may be offered its version: its free *seats*. Those seats
and its state are all that a poll needs to know of its progress.

In both loops, state, an event and the time go in, and the new state comes back. The modules around
this package load the state, call it, and store what it returns.

- A poll: `situation`, `goals`, `routes`, and `polls` for what to do about an offer that is open.
- A report or status: `partitions.apply`, which uses `draft`, `statuses` and `attempts`.
- A count: `tally`, then `phases` and `guards`.
- The limits of a plan: `scope` for products and partitions, and `windows` for times of day.

Durations are measured in uptime, which stands still while the service is down and ignores changes
to the wall clock. The wall clock is used only for maintenance windows and for display.
"""
