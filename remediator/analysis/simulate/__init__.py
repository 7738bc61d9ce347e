"""A policy on a fleet in simulated time."""
