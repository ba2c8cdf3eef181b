"""The closed loop: a car that is steered from the operator's screen."""
