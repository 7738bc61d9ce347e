"""One module for each system that reboots, reinstalls or replaces a machine for us."""
