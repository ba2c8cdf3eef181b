"""The two ends on a modelled network, in virtual time."""
