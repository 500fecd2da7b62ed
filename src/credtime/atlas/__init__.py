"""Which cells a fit is about: those that belong to the root's process, with enough of each rare state."""
