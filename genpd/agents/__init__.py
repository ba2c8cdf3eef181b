"""The novel-object trigger on the vehicle, and the reconditioners at the operator's end."""
