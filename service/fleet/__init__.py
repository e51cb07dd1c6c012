"""Devices, rollouts and updates: who should run what, and how it gets there.

Start with `rules/__init__.py`, which explains how it works. The modules here do the I/O for it:

- A device's request: `idle_polls` answers most. The rest go to `device_requests`, which changes a
  `locked_device` and asks `offers` for an update. `route_planner` and `packages` prepare that.
- The worker's tick: `watch` takes a `census` of each rollout that is due, and stores its next move.
- An operator's command: `rollouts`, `dry_run`, `devices`, `pins`, `import_export` and `holds`.
- Reading: `queries`, `standings` and `outlook`.
"""
